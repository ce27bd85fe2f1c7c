"""Time confint(), anova() and all_subsets() beside R's confint, drop1 and MuMIn::dredge, on the same tables.

    python benchmarks/inference.py [--rscript PATH] [--rows N ...] [--families F ...]

Each figure is the best wall time of as many runs as fit in half a second, without the first fit.
R needs a minute a family on 100,000 rows, so by default only the binomial is timed there.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import deviance as dv

FORMULA = "y ~ x1 + x2 + x3 + x4 + g"
FAMILIES = ["binomial", "poisson", "gamma"]
SECONDS = 0.5
# Each gives one number that R's gives too.
TASKS = {
    "confint": lambda fit: fit.confint().iloc[1, 0],
    "anova": lambda fit: fit.anova(test="lrt").iloc[0, 1],
    "all_subsets": lambda fit: len(dv.all_subsets(fit)),
}


def simulated(family, n):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x1", "x2", "x3", "x4"])
    table["g"] = rng.choice(list("abc"), n)
    mean = np.exp(0.2 + 0.5 * table["x1"] - 0.3 * table["x2"] + 0.1 * table["x3"] + 0.3 * (table["g"] == "b"))
    draws = {
        "binomial": lambda: rng.binomial(1, mean / (1 + mean)),
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(3, mean / 3),
    }
    return table.assign(y=draws[family]())


def timed(task, fit):
    times = []
    while sum(times) < SECONDS or len(times) < 2:
        start = perf_counter()
        answer = task(fit)
        times.append(perf_counter() - start)
    return min(times), answer


def timed_in_r(rscript, table, family):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        command = [rscript, Path(__file__).with_suffix(".R"), path, FORMULA, family, str(SECONDS)]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    return {name: (float(seconds), float(answer)) for name, seconds, answer in map(str.split, lines)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 100_000])
    parser.add_argument("--families", nargs="+", choices=FAMILIES)
    arguments = parser.parse_args()
    print("| rows | family | task | deviance, ms | R, ms | times faster |\n| ---: | --- | --- | ---: | ---: | ---: |")
    for n in arguments.rows:
        for family in arguments.families or (FAMILIES if n < 10_000 else FAMILIES[:1]):
            table = simulated(family, n)
            fit = dv.glm(FORMULA, table, family, "logit" if family == "binomial" else "log")
            for name, (theirs, expected) in timed_in_r(arguments.rscript, table, family).items():
                ours, answer = timed(TASKS[name], fit)
                # R interpolates its profile, and takes the normal's cut-off for the gamma.
                np.testing.assert_allclose(answer, expected, rtol=1e-2, err_msg=name)
                print(
                    f"| {n:,} | {family} | `{name}` | {1e3 * ours:,.1f} | {1e3 * theirs:,.1f} | {theirs / ours:.1f} |"
                )


if __name__ == "__main__":
    main()
