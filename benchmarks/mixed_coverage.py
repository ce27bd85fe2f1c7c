"""How often 95% intervals cover the fixed effects of a mixed model with 30 groups.

python benchmarks/mixed_coverage.py [--tables N]
"""

import argparse

import numpy as np
from scipy.special import expit

import deviance as dv

GROUPS = 30
TRUTH = np.array([0.3, 0.5, 0.4])
# The rows in a group, the standard deviation of the groups, and a draw of the response.
SETTINGS = {
    "gaussian": (8, 1.0, lambda rng, eta: rng.normal(eta)),
    "binomial": (15, 1.0, lambda rng, eta: rng.binomial(1, expit(eta))),
    "poisson": (8, 0.7, lambda rng, eta: rng.poisson(np.exp(eta))),
    "negative_binomial": (10, 0.6, lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta) / 2))),
    "gamma": (6, 0.6, lambda rng, eta: rng.gamma(3, np.exp(eta) / 3)),
}


def covers(family, rng):
    size, sd, draw = SETTINGS[family]
    g = np.repeat(np.arange(GROUPS), size)
    table = {"g": g, "x": rng.normal(size=len(g)), "treated": g % 2}
    eta = TRUTH[0] + TRUTH[1] * table["x"] + TRUTH[2] * table["treated"] + rng.normal(0, sd, GROUPS)[g]
    link = "log" if family == "gamma" else None
    found = dv.glm("y ~ x + treated + (1 | g)", table | {"y": draw(rng, eta)}, family, link).table()
    return (found["lower"] < TRUTH) & (found["upper"] > TRUTH)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=2000)
    tables, rng = parser.parse_args().tables, np.random.default_rng(0)
    print("| family | intercept | slope within groups | treatment of whole groups |\n| --- | ---: | ---: | ---: |")
    for family in SETTINGS:
        shares = np.mean([covers(family, rng) for _ in range(tables)], axis=0)
        print(f"| {family} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
