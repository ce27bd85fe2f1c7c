"""The calls that fit a model."""

from __future__ import annotations

from typing import Any

from deviance.data.sources import as_table
from deviance.families.base import Family
from deviance.families.links import BaseLink
from deviance.fit import Fit
from deviance.formula.evaluate import Functions
from deviance.inference.fitted import fit_model
from deviance.model.matrix import MatrixTable
from deviance.model.specification import DEFAULT_FAMILY, Specification


def glm(
    formula: str,
    data: Any,
    family: str | Family = DEFAULT_FAMILY,
    link: str | BaseLink | None = None,
    *,
    weights: Any = None,
    frequencies: Any = None,
    offset: Any = None,
    exposure: Any = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    dispersion: str | None = None,
    method: str | None = None,
    quadrature: int | None = None,
    cov: str = "model",
    cluster: Any = None,
    time: Any = None,
    lags: int | None = None,
    sampling_weights: Any = None,
    strata: Any = None,
    missing: str = "drop",
    functions: Functions | None = None,
) -> Fit:
    """Fit a generalized linear model.

    Args:
        formula: An R formula, such as "y ~ x + treatment", or with random effects "y ~ x + (1 + x | subject)".
        data: A pandas, Polars or Arrow table, a dict of columns, a list of records, or the path of a file.
        family: The distribution of the response: a name, or an object such as `NegativeBinomial(theta=2)`.
        link: The link function, if not the family's default.
        weights: Prior weights: row i has dispersion phi / w_i. For a binomial proportion, its trials.
            Like the next three, a column's name, an expression or an array.
        frequencies: How often each row occurred.
        offset: Added to the linear predictor.
        exposure: Its logarithm is added to the linear predictor, and to a hurdle's. It also weighs a Tweedie's rows.
        zero_inflation: A one-sided formula for the chance of a structural zero.
        hurdle: A one-sided formula for the chance of a count above zero.
        dispersion: A one-sided formula for the spread.
        method: "ml" for maximum likelihood, "firth", or "reml", which is the default for a linear mixed model.
        quadrature: The number of points over which a single random effect is integrated; 1 is Laplace's
            approximation. By default, as many as make the log-likelihood right to 0.001.
        cov: "model", a robust covariance from "HC0" to "HC3", "CR2" (the default with clusters), or "HAC".
        cluster: The column whose groups the standard errors allow to be correlated, or a list of two.
        time: For cov="HAC", the column that orders the rows.
        lags: For cov="HAC", over how many times the errors may be correlated. By default 4 (times / 100)^(2/9).
        sampling_weights: How many of the population each row of a survey stands for. The errors are then the
            design's, with any `cluster` as its first stage.
        strata: The column of a survey's strata.
        missing: "drop" leaves out rows with missing values, and "raise" refuses them.
        functions: Your own functions, by the names under which the formulas call them.

    Examples:
        >>> import deviance as dv
        >>> fit = dv.glm("breaks ~ wool + tension", dv.datasets.load("warpbreaks"), family="poisson")
        >>> print(f"{fit.coef['wool[B]']:.3f}")
        -0.206
    """
    arguments = dict(locals())
    del arguments["data"]
    return Fit(fit_model(Specification(**arguments), as_table(data)))


def glm_arrays(
    X: Any,  # noqa: N803
    y: Any,
    family: str | Family = DEFAULT_FAMILY,
    link: str | BaseLink | None = None,
    *,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
) -> Fit:
    """Fit a model to a NumPy array or a SciPy sparse matrix, whose columns are named x0, x1, ..., or to a DataFrame.

    For a binomial, `y` may have two columns: successes and failures. The other arguments are those of `glm`.
    """
    table = MatrixTable(X, y)
    return Fit(fit_model(Specification(table.formula(intercept), family, link, weights, offset=offset), table))
