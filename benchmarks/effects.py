"""Time means, contrasts and slopes beside R's emmeans and marginaleffects, on the same tables.

    python benchmarks/effects.py [--rscript PATH] [--rows N ...]

Each figure is the best wall time of as many runs as fit in half a second, without the fit.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from inference import SECONDS, simulated, timed

import deviance as dv

FORMULA = "y ~ x1 * g + x2 + x3 + x4"
# By the names in effects.R. The first standard error of each must be R's.
TASKS = {
    "means": ('means("g")', "emmeans"),
    "pairs": ('contrasts("g")', "emmeans"),
    "control": ('contrasts("g", control="a")', "emmeans"),
    "slopes": ('slopes("x1", by="g", scale="link")', "emmeans"),
    "standardized": ('means("g", over="rows")', "marginaleffects"),
    "differences": ('contrasts("g", control="a", over="rows", measure="difference")', "marginaleffects"),
    "marginal": ("marginal_effects()", "marginaleffects"),
    "estimate": ('estimate("x1 / x2")', "marginaleffects"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 100_000])
    options = parser.parse_args()
    print("| rows | call | deviance, ms | R, ms | times faster |\n| ---: | --- | ---: | ---: | ---: |")
    for n in options.rows:
        table = simulated("binomial", n)
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(path := Path(folder, "table.csv"), index=False)
            command = [options.rscript, Path(__file__).with_suffix(".R"), path, FORMULA, str(SECONDS)]
            lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        fit = dv.glm(FORMULA, table, "binomial")
        for name, seconds, answer in map(str.split, lines):
            call, peer = TASKS[name]
            ours, found = timed(eval(f"lambda fit: fit.{call}"), fit)
            np.testing.assert_allclose(found["se"].iloc[0], float(answer), rtol=1e-3, err_msg=call)
            theirs = float(seconds)
            print(f"| {n:,} | `{call}` | {1e3 * ours:.1f} | {1e3 * theirs:,.1f} ({peer}) | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
