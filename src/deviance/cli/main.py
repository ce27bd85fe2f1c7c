"""The commands. Heavy libraries are imported inside them, so that `--help` is quick."""

from __future__ import annotations

import sys
import warnings
from dataclasses import asdict, dataclass
from typing import Annotated, Literal

from cyclopts import App, Parameter

import deviance as dv
from deviance.errors import DevianceError, DevianceWarning

app = App(name="deviance", version=dv.__version__, help="Generalized linear models from the shell.")


@Parameter(name="*")
@dataclass
class ModelOptions:
    """The model arguments of `glm`.

    Parameters
    ----------
    family
        The distribution of the response, such as binomial, poisson, gamma or negative_binomial.
    link
        The link function, if not the family's default.
    weights
        Prior weights: a column or an expression.
    frequencies
        How often each row occurred.
    offset
        Added to the linear predictor.
    exposure
        Its logarithm is added to the linear predictor.
    zero_inflation
        A formula such as "~ 1" for the chance of a structural zero.
    hurdle
        A formula for the chance of a count above zero.
    dispersion
        A formula for the spread.
    method
        Maximum likelihood, or Firth's penalty.
    missing
        What to do with rows that have missing values.
    """

    family: str | None = None
    link: str | None = None
    weights: str | None = None
    frequencies: str | None = None
    offset: str | None = None
    exposure: str | None = None
    zero_inflation: str | None = None
    hurdle: str | None = None
    dispersion: str | None = None
    method: Literal["ml", "firth"] = "ml"
    missing: Literal["drop", "raise"] = "drop"


@app.command
def fit(
    data: str,
    formula: str,
    /,
    *,
    model: ModelOptions | None = None,
    json: Annotated[bool, Parameter(negative="")] = False,
) -> None:
    """Fit a model to a file and print its summary.

    Parameters
    ----------
    data
        A CSV or Parquet file.
    formula
        An R formula, such as "Claims ~ Age + offset(log(Holders))".
    json
        Print the results as one JSON object.
    """
    from deviance.cli.output import as_json

    result = dv.glm(
        formula, data, **{name: value for name, value in asdict(model or ModelOptions()).items() if value is not None}
    )
    print(as_json(result) if json else result)


@app.command
def demo() -> None:
    """Analyse a small published table of insurance claims."""
    from deviance.cli.demo import run

    run()


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("always", DevianceWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        try:
            app(arguments)
        except DevianceError as error:
            sys.exit(f"error: {error}")
