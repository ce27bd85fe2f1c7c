"""How often 95% intervals cover, and 5% tests reject a true hypothesis, on data simulated from each family.

    python benchmarks/inference_coverage.py [--runs 500] [--rows 200] [FAMILY ...]

The families and their tables are those of tests/catalogue.py, with seeds 0, 1, 2, ...
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import deviance as dv

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from catalogue import CASES, SLOPES, case_id

DEFAULT = [
    *("binomial", "gamma", "inverse_gaussian", "tweedie-given", "negative_binomial", "beta", "beta_binomial-cbind"),
    *("weibull-Surv", "ordinal", "multinomial", "poisson-zero_inflation", "negative_binomial-hurdle"),
]
COLUMNS = ["profile: slope", "profile: other parameters", "confidence", "prediction", "test rejects"]


def one_run(case, rows, seed):
    table = case.data(rows + 20, seed)
    new, fit = table.iloc[rows:], case.fit(table.iloc[:rows], "x + z + g")
    slope = "x" if "x" in fit.coef else "q: x"
    truth = pd.Series({**case.truth, slope: SLOPES["x"]})
    limits = fit.confint(parameters=list(truth.index))
    covered = (limits["lower"] <= truth) & (truth <= limits["upper"])
    # At x = z = 0 and the first level, the main predictor is the intercept.
    centre = fit.intervals({"x": 0, "z": 0, "g": "a"}, scale="link").iloc[0]
    predicted = np.nan
    if not fit.family.levels and case.response == "y":
        band = fit.intervals(new, "prediction")
        predicted = new["y"].between(band["lower"], band["upper"]).mean()
    is_anchored = any(name.endswith("Intercept") for name in fit.coef.index)
    confident = centre["lower"] <= case.intercept <= centre["upper"] if is_anchored else np.nan
    return covered[slope], covered.drop(slope).mean(), confident, predicted, fit.anova().loc["z", "pvalue"] < 0.05


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", default=DEFAULT)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--rows", type=int, default=200)
    arguments, cases = parser.parse_args(), {case_id(case): case for case in CASES}
    warnings.simplefilter("ignore", dv.SeparationWarning)
    print(f"| family | {' | '.join(COLUMNS)} |\n| --- |{' ---: |' * len(COLUMNS)}")
    for name in arguments.families:
        shares = np.mean([one_run(cases[name], arguments.rows, seed) for seed in range(arguments.runs)], axis=0)
        print(f"| {name} | {' | '.join('' if np.isnan(share) else f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
