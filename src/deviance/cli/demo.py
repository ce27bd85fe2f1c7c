"""A short analysis, with the code that gives each step."""

from __future__ import annotations

import textwrap

import deviance as dv
from deviance.cli.output import shown
from deviance.present.text import wrapped

FORMULA = "art ~ fem + mar + kid5 + ment"


def _step(words: str, code: str, result: object) -> None:
    print(wrapped(words), textwrap.indent(code, "    >>> "), result, sep="\n\n", end="\n\n\n")


def run() -> None:
    students = dv.datasets.load("biochemists")
    _step(dv.datasets.about("biochemists"), 'students = dv.datasets.load("biochemists")', students.head(3))

    first = dv.glm(FORMULA, students, family="poisson")
    _step(
        "Do articles (art) depend on sex, marriage, young children (kid5) and the mentor's output (ment)? "
        "They are counts, so start with a Poisson model, and check it.",
        f'first = dv.glm("{FORMULA}", students, family="poisson")\nfirst.check()',
        first.check(),
    )

    fit = first.update(". ~ . - ment + log1p(ment)", family="negative_binomial")
    _step(
        "Let the counts vary more than a Poisson allows, and let the mentor's effect level off.",
        'fit = first.update(". ~ . - ment + log1p(ment)", family="negative_binomial")\nfit',
        fit,
    )
    _step("Is it better?", "dv.compare(first=first, fit=fit)", shown(dv.compare(first=first, fit=fit)))
    _step("Which terms matter?", "fit.anova()", shown(fit.anova()))
    _step("What does it say?", "fit.describe()", fit.describe())
    print(
        'Now try your own table:\n\n    deviance suggest FILE.csv "y ~ x + group"\n'
        '    deviance fit FILE.csv "y ~ x + group" --family poisson --check --report report.html'
    )
