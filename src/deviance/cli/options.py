"""The flags that several commands share, and the arguments of the Python calls that they stand for."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import deviance as dv
from deviance.errors import FormulaError, suggestion


@Parameter(name="*", group="The model")
@dataclass
class ModelOptions:
    """The model arguments of `glm`, apart from the family.

    Args:
        link: The link function, if not the family's default. A number gives that power.
        weights: Prior weights: a column or an expression.
        frequencies: The column that says how often each row occurred.
        offset: A column or an expression that is added to the linear predictor.
        exposure: A column whose logarithm is added to the linear predictor.
        zero_inflation: A formula such as "~ 1" for the chance of a structural zero.
        hurdle: A formula for the chance of a count above zero.
        dispersion: A formula for the spread.
        method: Maximum likelihood, Firth's penalty, or REML, which is the default for a linear mixed model.
        quadrature: The number of points over which a single random effect is integrated. 1 is Laplace's method.
        cov: Model-based standard errors (the default), or robust ones.
        cluster: The column whose groups the standard errors allow to be correlated, or two as "a + b".
        lags: For --cov HAC, over how many values of --time the errors may be correlated.
        sampling_weights: The column of a survey's weights.
        strata: The column of a survey's strata.
        missing: Drop rows with missing values (the default), or refuse them.
    """

    link: str | None = None
    weights: str | None = None
    frequencies: str | None = None
    offset: str | None = None
    exposure: str | None = None
    zero_inflation: str | None = None
    hurdle: str | None = None
    dispersion: str | None = None
    method: Literal["ml", "reml", "firth"] | None = None
    quadrature: int | None = None
    cov: Literal["model", "HC0", "HC1", "HC2", "HC3", "CR2", "HAC"] | None = None
    cluster: str | None = None
    lags: int | None = None
    sampling_weights: str | None = None
    strata: str | None = None
    missing: Literal["drop", "raise"] | None = None

    def arguments(self, family: str | None = None) -> dict[str, Any]:
        """Only those that were given."""
        link = _number_or_text(self.link) if self.link else None
        return given(
            **{**asdict(self), "link": dv.PowerLink(link) if isinstance(link, float) else link},
            family=family and _family(family),
        )


@Parameter(name="*", group="The file")
@dataclass
class FileOptions:
    """The options of `read`.

    Args:
        levels: A factor's levels in order, baseline first, as in tension=L,M,H. Repeat it for each factor.
        sheet: A workbook's sheet: its name, or its number counting from 1.
        na: What stands for a missing value, in place of NA. Repeat it for each spelling.
        text: A column that holds labels, however much they look like numbers. Repeat it for each column.
        decimal: The decimal mark, for numbers such as 1,234 that can be read both ways.
        dates: The format of dates that do not start with the year, such as %d/%m/%Y.
        encoding: That of a text file, if it is not UTF-8, such as cp1252.
        separator: The character between cells, if it is not found by itself. " " stands for any run of spaces.
        skip: The number of rows above the header, if it is not found by itself.
    """

    levels: list[str] | None = None
    sheet: str | None = None
    na: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    text: list[str] | None = None
    decimal: Literal[".", ","] | None = None
    dates: str | None = None
    encoding: str | None = None
    separator: str | None = None
    skip: int | None = None

    def source(self, path: str) -> Any:
        import csv

        from deviance.data.files.source import Source

        options = asdict(self)
        options["missing"] = options.pop("na")
        options["separator"] = "\t" if self.separator == r"\t" else self.separator
        pairs = (_pair(text.partition("="), "--levels tension=L,M,H") for text in self.levels or ())
        options["levels"] = {name: next(csv.reader([listing], skipinitialspace=True)) for name, listing in pairs}
        return Source(path, **given(**options))


@Parameter(name="*", group="Bayesian fits")
@dataclass
class BayesOptions:
    """The arguments that `bayes` adds to the model's.

    Args:
        bayes: Draw from the posterior instead of maximizing the likelihood.
        prior: A prior such as "x=Normal(0, 2)". Repeat it for each coefficient or term.
        draws: The number of draws, if not 4000.
        seed: Makes the draws repeatable.
    """

    bayes: bool = False
    prior: list[str] | None = None
    draws: int | None = None
    seed: int | None = None

    def arguments(self) -> dict[str, Any]:
        priors = dict(_pair(text.rpartition("="), '--prior "x=Normal(0, 2)"') for text in self.prior or ())
        return given(priors=priors or None, draws=self.draws, seed=self.seed)


def given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _pair(parts: tuple[str, str, str], example: str) -> tuple[str, str]:
    name, _, value = map(str.strip, parts)
    if not (name and value):
        raise FormulaError(f"{''.join(parts)!r} needs a name, = and a value, as in {example}.")
    return name, value


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip("\"'")


def _family(text: str) -> Any:
    """A name, or one with a parameter fixed, such as `tweedie(power=1.5)`."""
    from deviance.families.registry import FAMILIES

    name, bracket, inside = map(str.strip, text.partition("("))
    if not bracket:
        return text
    if name not in FAMILIES:
        raise FormulaError(f"There is no family {name!r}. {suggestion(name, FAMILIES, 'families')}")
    parameter, value = _pair(inside.removesuffix(")").partition("="), '--family "tweedie(power=1.5)"')
    try:
        return FAMILIES[name](**{parameter: _number_or_text(value)})
    except TypeError:
        raise FormulaError(f"The {name} family has no parameter {parameter!r} to fix.") from None
