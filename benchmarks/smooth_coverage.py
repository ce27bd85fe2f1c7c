"""How much of a true curve the 95% bands cover, how often a null smooth is rejected at 5%, and how often check() flags.

python benchmarks/smooth_coverage.py [--tables N]
"""

import argparse

import numpy as np
from scipy.special import expit

import deviance as dv

ROWS = 400
DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(eta) / 3)),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta) / 3),
}


def outcomes(family, rng):
    x, z = rng.uniform(size=(2, ROWS))
    eta = 0.3 + np.sin(2 * np.pi * x) + x
    table = {"x": x, "z": z, "y": DRAWS[family](rng, eta)}
    fit = dv.glm('y ~ s(x) + s(z, bs = "cr")', table, family, "log" if family == "gamma" else None)
    band = fit.intervals(scale="link")
    covered = ((band["lower"] < eta) & (band["upper"] > eta)).mean()
    return covered, fit.smooths.loc["s(z)", "pvalue"] < 0.05, not fit.check().ok


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=400)
    tables, rng = parser.parse_args().tables, np.random.default_rng(0)
    print("| family | bands cover | a null smooth is rejected | `check()` flags |\n| --- | ---: | ---: | ---: |")
    for family in DRAWS:
        shares = np.mean([outcomes(family, rng) for _ in range(tables)], axis=0)
        print(f"| {family} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
