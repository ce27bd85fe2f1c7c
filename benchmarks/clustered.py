"""How often a 5% clustered test rejects a treatment of whole clusters that has no effect.

python benchmarks/clustered.py [--tables N]
"""

import argparse
import warnings

import numpy as np
from scipy.special import expit

import deviance as dv

DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(1 + eta)),
}


def pvalues(family, clusters, rng):
    codes = np.repeat(np.arange(clusters), rng.integers(5, 61, clusters))
    table = {"g": codes, "treated": codes % 2, "x": rng.normal(size=len(codes))}
    table["y"] = DRAWS[family](rng, 0.3 * table["x"] + rng.normal(0, 0.5, clusters)[codes])
    fits = (dv.glm("y ~ treated + x", table, family, cluster="g", cov=cov) for cov in ("model", "HC0"))
    return [fit.pvalues["treated"] for fit in fits]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=4000)
    tables, rng = parser.parse_args().tables, np.random.default_rng(0)
    warnings.simplefilter("ignore", dv.DevianceWarning)
    print('| family | clusters | the default, CR2 | `cov="HC0"` |\n| --- | ---: | ---: | ---: |')
    for family in DRAWS:
        for clusters in (6, 10, 30):
            default, plain = (np.array([pvalues(family, clusters, rng) for _ in range(tables)]) < 0.05).mean(axis=0)
            print(f"| {family} | {clusters} | {default:.1%} | {plain:.1%} |", flush=True)


if __name__ == "__main__":
    main()
