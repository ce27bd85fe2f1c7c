"""A short analysis, with the code that gives each step."""

from __future__ import annotations

import deviance as dv
from deviance.present.text import aligned, wrapped

FORMULA = "Claims ~ District + Group + Age + offset(log(Holders))"


def run() -> None:
    claims = dv.datasets.load("insurance")
    print(wrapped(dv.datasets.about("insurance")), claims.head(4).to_string(), sep="\n\n")

    print("\nClaims are counts, and more holders make more of them: a Poisson model with an offset.\n")
    print(f'    claims = dv.datasets.load("insurance")\n    fit = dv.glm("{FORMULA}", claims, family="poisson")\n')
    fit = dv.glm(FORMULA, claims, family="poisson")
    print(fit)

    print("\nExponentiated, each coefficient is a ratio of claim rates against the baseline level.\n")
    print("    fit.table(exponentiate=True)\n")
    ratios = fit.table(exponentiate=True).drop("Intercept")
    rows = [
        [str(name), *(f"{row[key]:.2f}" for key in ("estimate", "lower", "upper"))] for name, row in ratios.iterrows()
    ]
    print(*aligned([["", "rate ratio", "95% lower", "95% upper"], *rows]), sep="\n")

    fewer = 1 - ratios["estimate"]["Age[>35]"]
    print(f"\nFor the same district and engine, drivers over 35 claim {fewer:.0%} less often than those under 25.")
    print('\nNow try your own table:\n\n    deviance fit FILE.csv "y ~ x + group" --family poisson')
