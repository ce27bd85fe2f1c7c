"""Time each way into deviance, and each question put to a fit, beside statsmodels and glum.

    python benchmarks/interfaces.py [inputs] [calls] [start] [growth] [--rows 1000 300000]

A ratio is the fastest peer's time over ours. Each time is the best of a few runs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from scipy import sparse

import deviance as dv

NUMBERS = [f"x{j}" for j in range(8)]
FORMULA = "y ~ " + " + ".join([*NUMBERS, "region", "make"])


def table(n, makes=25):
    rng = np.random.default_rng(11)
    columns = {name: rng.standard_t(6, n) * (j + 1) + j for j, name in enumerate(NUMBERS)}
    region, make = rng.integers(7, size=n), (makes * rng.random(n) ** 1.5).astype(int)
    eta = columns["x0"] / 4 - columns["x3"] / 20 + region / 10 + np.sin(make) / 3
    columns["region"] = pd.Categorical.from_codes(region, [f"r{j}" for j in range(7)])
    columns["make"] = pd.Categorical.from_codes(make, [f"m{j:05}" for j in range(makes)])
    return pd.DataFrame(columns).assign(
        y=rng.poisson(np.exp(eta)), w=rng.integers(1, 5, n), firm=rng.integers(200, size=n)
    )


def seconds(call, budget=0.6):
    times = []
    while len(times) < 2 - (sum(times) > 3) or (sum(times) < budget and len(times) < 100):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def milliseconds(taken):
    return f"{taken * 1e3:,.{2 if taken < 1e-3 else 1}f}"


def show(name, n, ours, peers):
    best = min(peers, key=peers.get, default=None)
    rest = f"{milliseconds(peers[best])} ({best}) | {peers[best] / ours:.1f}" if best else " | "
    print(f"| {name} | {n:,} | {milliseconds(ours)} | {rest} |", flush=True)


def heading(first):
    print(f"\n| {first} | rows | deviance, ms | fastest peer, ms | ratio |\n" + "| --- " * 5 + "|")


def glum_fit(design, y, family="poisson", weights=None, **options):
    model = GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True, robust=False, **options)
    return model.fit(design, y, sample_weight=weights, store_covariance_matrix=True)


def tables(data, folder):
    """For each kind of input, our data and how the peers get theirs."""
    text, gaps, rare = data.astype({"region": str, "make": str}), data.copy(), data.astype({"make": str})
    gaps.loc[::37, "x2"], rare.loc[rare.index[rare["y"] > 0][:3], "make"] = np.nan, "rare"
    rare, polars, arrow = rare.astype({"make": "category"}), pl.from_pandas(data), pa.Table.from_pandas(data)
    data.to_parquet(parquet := Path(folder, "rows.parquet"))
    data.to_csv(csv := Path(folder, "rows.csv"), index=False)
    factors = {"region": "category", "make": "category"}
    by_y, by_make = data.sort_values("y"), data.sort_values("make")
    stamps = data.assign(x1=data["x1"] * 1e4 + 1.7e9)
    return {
        "pandas": (data, lambda: data),
        "Polars": (polars, polars.to_pandas),
        "Arrow": (arrow, arrow.to_pandas),
        "Parquet file": (parquet, lambda: pd.read_parquet(parquet)),
        "CSV file": (csv, lambda: pd.read_csv(csv, dtype=factors)),
        "factors as text": (text, lambda: text.astype(factors)),
        "missing values": (gaps, gaps.dropna),
        "sorted by the response": (by_y, lambda: by_y),
        "sorted by a factor": (by_make, lambda: by_make),
        "a rare level": (rare, lambda: rare),
        "a timestamp column": (stamps, lambda: stamps),
    }


def inputs(n):
    data, predictors = table(n), [*NUMBERS, "region", "make"]

    def race(name, ours, by_glum, by_statsmodels):
        peers = {"glum": by_glum} | (
            {"statsmodels": by_statsmodels} if n <= 20_000 else {}
        )  # past that, glum is faster
        show(name, n, seconds(lambda: ours().se), {peer: seconds(call) for peer, call in peers.items() if call})

    with tempfile.TemporaryDirectory() as folder:
        for name, (ours, theirs) in tables(data, folder).items():
            race(
                name,
                partial(dv.glm, FORMULA, ours, "poisson"),
                lambda theirs=theirs: glum_fit((rows := theirs())[predictors], rows["y"]),
                lambda theirs=theirs: smf.glm(FORMULA, theirs(), family=sm.families.Poisson()).fit().bse,
            )
    race(
        "weights",
        partial(dv.glm, FORMULA, data, "poisson", weights="w"),
        partial(glum_fit, data[predictors], data["y"], weights=data["w"]),
        lambda: smf.glm(FORMULA, data, family=sm.families.Poisson(), var_weights=data["w"]).fit().bse,
    )
    binary, cloglog = data.assign(y=1 * (data["y"] > 1)), sm.families.Binomial(sm.families.links.CLogLog())
    race(
        "cloglog link",
        partial(dv.glm, FORMULA, binary, "binomial", "cloglog"),
        partial(glum_fit, data[predictors], binary["y"], "binomial", link="cloglog"),
        lambda: smf.glm(FORMULA, binary, family=cloglog).fit().bse,
    )
    curved = "y ~ bs(x0, df=6) + region * x3 + make"
    race(
        "splines and interactions",
        partial(dv.glm, curved, data, "poisson"),
        partial(glum_fit, data, None, formula=curved),
        lambda: smf.glm(curved, data, family=sm.families.Poisson()).fit().bse,
    )
    dense, y = pd.get_dummies(data[predictors], drop_first=True).to_numpy(float), data["y"].to_numpy()
    for name, form in {
        "C array": np.ascontiguousarray,
        "Fortran array": np.asfortranarray,
        "sparse": sparse.csr_matrix,
    }.items():
        matrix = form(dense)
        race(
            name,
            partial(dv.glm_arrays, matrix, y, "poisson"),
            partial(glum_fit, matrix, y),
            lambda: sm.GLM(y, sm.add_constant(dense), sm.families.Poisson()).fit().bse,
        )


def calls(n):
    """Fits keep what they have worked out, so each run starts from a new one, whose time is not counted."""
    data, one = table(n), table(n).head(1)
    model = smf.glm(FORMULA, data, family=sm.families.Poisson())

    def after_fit(question, refit):
        times = []
        while len(times) < 2 - (sum(times) > 3) or (sum(times) < 0.2 and len(times) < (20 if n < 10_000 else 4)):
            fit, start = refit(), time.perf_counter()
            question(fit)
            times.append(time.perf_counter() - start)
        return min(times)

    with tempfile.TemporaryDirectory() as folder:
        questions = {
            "print(fit)": (str, lambda fit: str(fit.summary())),
            "predict, one row": (lambda fit: fit.predict(one), lambda fit: fit.predict(one)),
            "predict, all rows": (lambda fit: fit.predict(data), lambda fit: fit.predict(data)),
            "intervals": (lambda fit: fit.intervals(data), lambda fit: fit.get_prediction(data).summary_frame()),
            "refit, HC0": (lambda fit: fit.update(cov="HC0").se, lambda _: model.fit(cov_type="HC0").bse),
            "refit, clustered HC0": (
                lambda fit: fit.update(cluster="firm", cov="HC0").se,
                lambda _: model.fit(cov_type="cluster", cov_kwds={"groups": data["firm"]}).bse,
            ),
            "deviance residuals": (lambda fit: fit.residuals(), lambda fit: fit.resid_deviance),
            "Cook's distance": (lambda fit: fit.cooks_distance, lambda fit: fit.get_influence().cooks_distance),
            "Wald intervals": (lambda fit: fit.confint(method="wald"), lambda fit: fit.conf_int()),
            "Wald anova": (lambda fit: fit.anova(test="wald"), lambda fit: fit.wald_test_terms(scalar=True)),
            "profile intervals": (lambda fit: fit.confint(), None),
            "anova": (lambda fit: fit.anova(), None),
            "means": (lambda fit: fit.means("region"), None),
            "check": (lambda fit: fit.check(), None),
            "report": (lambda fit: fit.report(Path(folder, "report.html")), None),
        }
        for name, (ours, peer) in questions.items():
            taken = after_fit(ours, partial(dv.glm, FORMULA, data, "poisson"))
            show(name, n, taken, {"statsmodels": after_fit(peer, model.fit)} if peer else {})


def start():
    def process(code, **environment):
        timed = f"import time\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
        return float(
            subprocess.run(
                [sys.executable, "-c", timed], env=os.environ | environment, capture_output=True, check=True
            ).stdout
        )

    rows = "import pandas as pd; d = pd.DataFrame({'y': [1, 0, 3, 5, 4, 9], 'x': range(6)})"
    ours = f"{rows}; import deviance as dv; dv.glm('y ~ x', d, 'poisson').se"
    theirs = f"{rows}; import statsmodels.api as sm; sm.formula.glm('y ~ x', d, family=sm.families.Poisson()).fit().bse"
    ours, theirs = (min(process(code) for _ in range(5)) for code in (ours, theirs))
    show("import and a first fit", 6, ours, {"statsmodels": theirs})
    with tempfile.TemporaryDirectory() as folder:
        table(1_000_000).to_parquet(path := Path(folder, "rows.parquet"))
        large = f"import pandas as pd, deviance as dv; d = pd.read_parquet({str(path)!r}); dv.glm"
        large += "; start = time.perf_counter()"
        for name in ("a first large fit, compiling", "a first large fit, kernels cached"):
            show(name, 1_000_000, process(f"{large}; dv.glm({FORMULA!r}, d, 'poisson').se", NUMBA_CACHE_DIR=folder), {})


def growth():
    for n, makes in ((100_000, 25), (1_000_000, 25), (10_000_000, 25), (1_000_000, 1_000), (1_000_000, 10_000)):
        show(f"a factor of {makes:,} levels", n, seconds(partial(dv.glm, FORMULA, table(n, makes), "poisson")), {})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=["inputs", "calls", "start", "growth"])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 300_000])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for section in options.sections:
        heading(section)
        for arguments in ([n] for n in options.rows) if section in ("inputs", "calls") else [[]]:
            globals()[section](*arguments)


if __name__ == "__main__":
    main()
