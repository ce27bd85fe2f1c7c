import csv
import inspect
import io
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

import deviance as dv
from deviance.cli.main import app, main
from deviance.cli.options import FileOptions, ModelOptions

FIT = 'fit looms.csv "breaks ~ wool + tension" --family poisson'


@pytest.fixture(autouse=True)
def looms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dv.datasets.load("warpbreaks").to_csv("looms.csv", index=False)
    return pd.read_csv("looms.csv")


@pytest.fixture
def run(capsys):
    def run(command):
        main(shlex.split(command))
        return capsys.readouterr()

    return run


def in_a_shell(command, **streams):
    arguments = [sys.executable, "-m", "deviance", *shlex.split(command)]
    return subprocess.run(arguments, stderr=subprocess.PIPE, text=True, **streams)


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def test_every_argument_has_its_flag():
    model, file = ({field.name for field in fields(options)} for options in (ModelOptions, FileOptions))
    shared = {"formula", "data", "family", "time"}  # options of the command itself
    assert set(inspect.signature(dv.glm).parameters) - model == {*shared, "functions"}
    assert set(inspect.signature(dv.read).parameters) ^ file == {"path", "missing", "na"}


@pytest.mark.parametrize("command", ["", "fit", "compare", "suggest", "predict"])
def test_help_shows_examples_that_parse(command, run):
    examples = run(f"{command} --help").out.partition("Examples:")[2].strip().splitlines()
    assert examples
    for example in examples:
        app.parse_args(shlex.split(example)[1:], exit_on_error=False)


def test_help_and_a_small_fit_import_nothing_heavy():
    code = (
        "import sys; from deviance.cli.main import main; main(['--help']); assert 'numpy' not in sys.modules;"
        f"main({shlex.split(FIT)}); assert not {{'numba', 'matplotlib', 'scipy.stats', 'fastexcel'}} & set(sys.modules)"
    )
    assert (
        "Poisson model"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout
    )


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("--family poisson --cov HC1", {"family": "poisson", "cov": "HC1"}),
        ('--family "negative_binomial(theta=2)" --link 0.5', {"family": dv.NegativeBinomial(2), "link": "sqrt"}),
        ('--family "quasi(variance=mu^2)" --link log', {"family": dv.Quasi("mu^2"), "link": "log"}),
        ('--family gamma --dispersion "~ wool"', {"family": "gamma", "dispersion": "~ wool"}),
    ],
)
def test_json_holds_the_fit(flags, arguments, run, looms):
    found = strict_json(run(f'fit looms.csv "breaks ~ tension" --json {flags}').out)
    fit = dv.glm("breaks ~ tension", looms, **arguments)
    assert (found["coef"], found["se"], found["nobs"]) == (fit.coef.to_dict(), fit.se.to_dict(), 54)


def test_json_stays_valid_under_separation(run):
    dv.datasets.load("endometrial").to_csv("cancer.csv")
    out, err = run('fit cancer.csv "HG ~ ." --family binomial --json --check --anova --exponentiate')
    found = strict_json(out)
    assert (found["coef"]["NV"], found["se"]["NV"], found["separated"]) == ("inf", None, ["NV"])
    assert (found["checks"]["estimates"]["verdict"], found["anova"]["NV"]["df"]) == ("flag", 1)
    assert err.count("warning: There is no finite estimate") == 1
    assert '--method="firth"' in err


def test_from_a_file_to_a_report(run, tmp_path):
    out, err = run(f"{FIT} --levels tension=L,M,H --check --anova --report looms.html")
    assert "tension = L" in out
    assert "70.94" in out
    assert 'Fit again with --family="negative_binomial"' in out
    assert err == "Wrote the report to looms.html.\n"
    assert "tension[M]" in (tmp_path / "looms.html").read_text("utf-8")


def test_a_closed_pipe_does_not_stop_the_saving():
    reading, writing = os.pipe()
    os.close(reading)
    done = in_a_shell(f"{FIT} --json --save model.json", stdout=writing)
    os.close(writing)
    assert done.stderr.splitlines()[1:] == ["error: Cannot write standard output: Broken pipe."]
    assert dv.load("model.json").nobs == 54


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_gives_one_line(run):
    run(f"{FIT} --save model.json")
    with open("/dev/full", "w") as full:
        done = in_a_shell("predict model.json looms.csv", stdout=full)
    assert (done.returncode, done.stderr) == (1, "error: Cannot write standard output: No space left on device.\n")


def test_control_characters_do_not_reach_the_terminal(run, looms, capsys):
    looms["wool"] += "\x1b[2J\x07"
    looms.loc[looms["wool"] > "B", "breaks"] = 0
    looms.to_csv("looms.csv", index=False)
    said = [*run(f"{FIT} --check --anova --exponentiate"), *run('suggest looms.csv "breaks ~ wool"')]
    with pytest.raises(SystemExit):
        run('fit looms.csv "breaks ~ factor(wool, labels = 1)"')
    for text in (*said[:2], capsys.readouterr().err):
        assert r"\x1b[2J" in text
    assert all(line.isprintable() for text in said for line in text.splitlines())


def test_unknown_levels(run, capsys, tmp_path):
    run(f"{FIT} --save model.json")
    (tmp_path / "new.csv").write_text("wool,tension\nA,L\nC,L\n")
    with pytest.raises(SystemExit):
        run("predict model.json new.csv")
    assert re.search("'C' in row 2 of the file's data.*--unknown=\"missing\"", capsys.readouterr().err)
    _, known, unknown = run("predict model.json new.csv --unknown baseline").out.splitlines()
    assert known[1:] == unknown[1:]
    assert run("predict model.json new.csv --unknown missing").out.endswith("C,L,\n")


def test_compare_and_suggest(run):
    found = strict_json(run('compare looms.csv "breaks ~ 1" "breaks ~ wool" --family poisson --anova --json').out)
    assert list(found["models"]) == ["breaks ~ wool", "breaks ~ 1"]
    assert found["anova"]["breaks ~ wool"]["statistic"] == pytest.approx(16.04, abs=0.005)
    ranked = run('compare looms.csv "breaks ~ wool" --family poisson --family negative_binomial').out
    assert ranked.splitlines()[1].startswith("negative binomial")
    assert "negative" in next(iter(strict_json(run('suggest looms.csv "breaks ~ tension" --json').out)["models"]))


def test_bayes(run):
    found = strict_json(run(f'{FIT} --bayes --prior "wool=Normal(1, 0.001)" --draws 400 --seed 1 --json').out)
    assert found["coef"]["wool[B]"] == pytest.approx(1, abs=0.005)


def test_predict_from_standard_input(run, looms, monkeypatch):
    run(f"{FIT} --save model.json")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"wool,tension\nA,L\nNA,H\n")))
    out, err = run("predict model.json - --intervals confidence")
    found = pyarrow.csv.read_csv(io.BytesIO(out.encode())).to_pandas().replace("NA", None)
    expected = dv.glm("breaks ~ wool + tension", looms, family="poisson").intervals(found)
    np.testing.assert_array_equal(found[["predicted", "se", "lower", "upper"]], expected)
    assert "no prediction for 1 row of 2" in err


@pytest.mark.parametrize("flags", ["--out p.parquet", "--out p.csv.gz --intervals confidence"])
def test_predict_categories(flags, run, looms):
    run('fit looms.csv "tension ~ breaks" --family multinomial --save model.json')
    run(f"predict model.json looms.csv {flags}")
    expected = dv.glm("tension ~ breaks", looms, family="multinomial").fitted
    np.testing.assert_allclose(dv.read(flags.split()[1]).filter(like="predicted"), expected, rtol=1e-12)


def test_text_stays_text_in_a_spreadsheet(run, tmp_path):
    (tmp_path / "d.csv").write_text("y,=x,predicted\n-1,=1+1,a\n2,@b,b\n")
    run('fit d.csv "y ~ 1" --save model.json')
    run("predict model.json d.csv --out out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0] == ["y", "'=x", "predicted", "predicted_"]
    assert [row[:2] for row in rows[1:]] == [["-1", "'=1+1"], ["2", "'@b"]]


def test_the_flag_that_a_message_names_settles_it(run, capsys, tmp_path):
    (tmp_path / "d.csv").write_text("y,x\n1,2\n2,-\n4,3\n5,7\n")
    with pytest.raises(SystemExit):
        run('fit d.csv "y ~ x"')
    flags = capsys.readouterr().err.partition("say ")[2].partition(". ")[0]
    assert strict_json(run(f'fit d.csv "y ~ x" --json {flags}').out)["nobs"] == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit looms.csv", "FORMULA"),
        ('fit none.csv "y ~ x"', "no file none.csv"),
        ('fit looms.csv "breaks ~ tensoin"', "Did you mean 'tension'"),
        (f"{FIT} --famly x", "--family"),
        ('fit looms.csv "breaks ~ 1" --family "poisson(theta=2)"', "no parameter 'theta'"),
        (f"{FIT} --levels tension", "tension=L,M,H"),
        (f"{FIT} --levels tension=L,M", "leave out 'H'"),
        (f"{FIT} --encoding klingon", "no encoding"),
        (f"{FIT} --save looms.csv", "would replace"),
        (f"{FIT} --report nowhere/r.html", "no folder"),
        (f"{FIT} --bayes --save m.json", "--save cannot"),
        (f"{FIT} --seed 1", "need --bayes"),
        ('compare looms.csv "breaks ~ 1"', "two formulas"),
        ("predict looms.csv looms.csv", "not a saved model"),
    ],
)
def test_a_mistake_gets_one_message(command, message, run, capsys):
    with pytest.raises(SystemExit) as stop:
        run(command)
    out, err = capsys.readouterr()
    assert stop.value.code in (1, 2)
    assert (out, err.count("error: ")) == ("", 1)
    assert message in err


def test_the_demo_runs(run):
    out, err = run("demo")
    assert "negative binomial" in out
    assert not err
