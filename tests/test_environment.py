"""The package works where it cannot write, and in threads, and leaves global settings as it found them."""

import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib as mpl
import pandas as pd

import deviance as dv


def test_a_large_fit_without_a_cache_and_after_the_main_thread(tmp_path):
    shutil.copytree(Path(dv.__file__).parent, tmp_path / "deviance", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in ("deviance/design/__pycache__", "home"):  # a plain file in a folder's place stops even root
        (tmp_path / blocked).touch()
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    code = """
import threading, numpy as np, deviance as dv
data = {name: np.random.default_rng(i).normal(size=300_000) for i, name in enumerate("yabcd")}
dv.glm("y ~ .", data)
threading.Thread(target=lambda: (threading.main_thread().join(), print(dv.glm("y ~ .", data).nobs))).start()
"""
    places = {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment | places, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("300000\n", "")


def test_work_in_threads_leaves_global_settings_alone(tmp_path):
    def settings():
        return mpl.rcParams["svg.fonttype"], mpl.rcParams["svg.hashsalt"], pd.get_option("display.width")

    looms = dv.datasets.load("warpbreaks")
    fit = dv.glm("breaks ~ wool + tension", looms, family="poisson")
    looms.to_csv(tmp_path / "looms.csv")

    def work(i):
        fit.predict_file(tmp_path / "looms.csv", tmp_path / f"{i}.csv")
        return repr(fit.means("wool")), fit.report(tmp_path / f"{i}.html").read_text("utf-8")

    alone, before = work(0), settings()
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(work, range(1, 4))) == {alone}
    assert settings() == before
    assert not any("Glyph" in str(rule) or rule[2] is dv.DevianceWarning for rule in warnings.filters)
