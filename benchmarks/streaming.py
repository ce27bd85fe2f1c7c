"""Fit an insurer's table from Parquet files: streamed, on a Dask cluster, in memory, and with glum.

    python benchmarks/streaming.py [--millions 10 30 100] [--folder DIR]

Each fit runs in a process of its own. The files take about 60 MB for each million rows.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

LEVELS = (2, 4, 6, 11, 12, 22, 40, 60)
PREDICTORS = [f"x{j}" for j in range(5)] + [f"f{j}" for j in range(len(LEVELS))]
FORMULA = "claims ~ " + " + ".join(PREDICTORS)


def million_rows(seed):
    truth, rng, n = np.random.default_rng(0), np.random.default_rng([1, seed]), 1_000_000
    columns, common, eta = {"years": rng.uniform(0.05, 1, n)}, rng.normal(size=n), -2.0
    for j in range(5):
        z = 0.6 * common + 0.8 * rng.normal(size=n)
        columns[f"x{j}"], eta = (z + truth.uniform(-2, 2)) * 10 ** truth.uniform(-1, 1), eta + truth.normal() * 0.3 * z
    for j, k in enumerate(LEVELS):
        shares = np.arange(3.0, k + 3) ** -0.7
        codes = rng.choice(k, n, p=shares / shares.sum())
        columns[f"f{j}"] = pd.Categorical.from_codes(codes, [f"L{level:02}" for level in range(k)])
        eta = eta + truth.normal(size=k)[codes] / 4
    return pd.DataFrame(columns).assign(claims=rng.poisson(columns["years"] * np.exp(eta)))


def with_deviance(data):
    import deviance as dv

    fit = dv.glm(FORMULA, data, "poisson", exposure="years")
    table = fit._fitted.cases.table
    return {"coef": list(fit.coef), "se": list(fit.se)} | {
        "passes": getattr(table, "passes", None),
        "bytes_sent": getattr(getattr(table, "store", None), "bytes_sent", None),
    }


def with_dask(folder):
    import dask.dataframe as dd
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        return with_deviance(dd.read_parquet(folder))


def with_glum(folder):
    from glum import GeneralizedLinearRegressor

    data, model = (
        pd.read_parquet(folder),
        GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True, robust=False),
    )
    model.fit(data[PREDICTORS], data["claims"], offset=np.log(data["years"]), store_covariance_matrix=True)
    return {"coef": [model.intercept_, *model.coef_], "se": list(np.sqrt(model.covariance_matrix_.diagonal()))}


WAYS = {
    "streamed": lambda folder: with_deviance(f"{folder}/*.parquet"),
    "in memory": lambda folder: with_deviance(pd.read_parquet(folder)),
    "Dask, 2 workers": with_dask,
    "glum, in memory": with_glum,
}


def measured(way, folder):
    output = subprocess.run([sys.executable, __file__, "--job", way, folder], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--millions", type=int, nargs="+", default=[10, 30, 100])
    parser.add_argument("--folder", help="where to put the files for the time being")
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        start = time.perf_counter()
        result = WAYS[options.job[0]](options.job[1]) | {"seconds": time.perf_counter() - start}
        print(json.dumps(result | {"megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))
        return

    print(
        "| rows | way | seconds | peak MB | passes | coefficients differ by | errors differ by |\n" + "| --- " * 7 + "|"
    )
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        written = 0
        for millions in sorted(options.millions):
            for seed in range(written, millions):
                million_rows(seed).to_parquet(Path(folder, f"part{seed:04}.parquet"))
            ways, written = ["streamed"] if written else WAYS, millions
            results = {way: measured(way, folder) for way in ways}
            for way, result in results.items():
                gaps = (np.abs(np.divide(result[key], results["streamed"][key]) - 1).max() for key in ("coef", "se"))
                cells = [f"{millions} million", way, f"{result['seconds']:.1f}", f"{result['megabytes']:.0f}"]
                cells += [str(result.get("passes") or ""), *("" if way == "streamed" else f"{gap:.0e}" for gap in gaps)]
                print("| " + " | ".join(cells) + " |", flush=True)
                if sent := result.get("bytes_sent"):
                    print(f"The last pass sent a function of {sent:,} bytes.", file=sys.stderr)


if __name__ == "__main__":
    main()
