"""The names that `deviance` exports."""

from deviance.api import glm, glm_arrays
from deviance.errors import ComparisonError, ConvergenceError, DataError, DevianceError, DevianceWarning, FormulaError, NotDefinedError, SeparationWarning
from deviance.families.base import Family
from deviance.families.categorical import Multinomial, Ordinal
from deviance.families.continuous import ChiSquared, Exponential, Gamma, Gaussian, InverseGaussian, Weibull
from deviance.families.counts import Geometric, NegativeBinomial, NegativeBinomial1, Poisson
from deviance.families.custom import ExponentialFamily
from deviance.families.links import Link, PowerLink
from deviance.families.proportions import Beta, BetaBinomial, Binomial
from deviance.families.quasi import Quasi, QuasiBinomial, QuasiPoisson
from deviance.families.registry import ZeroTruncated
from deviance.families.tweedie import Tweedie
from deviance.fit import Fit

__all__ = [
    "Beta",
    "BetaBinomial",
    "Binomial",
    "ChiSquared",
    "ComparisonError",
    "ConvergenceError",
    "DataError",
    "DevianceError",
    "DevianceWarning",
    "Exponential",
    "ExponentialFamily",
    "Family",
    "Fit",
    "FormulaError",
    "Gamma",
    "Gaussian",
    "Geometric",
    "InverseGaussian",
    "Link",
    "Multinomial",
    "NegativeBinomial",
    "NegativeBinomial1",
    "NotDefinedError",
    "Ordinal",
    "Poisson",
    "PowerLink",
    "Quasi",
    "QuasiBinomial",
    "QuasiPoisson",
    "SeparationWarning",
    "Tweedie",
    "Weibull",
    "ZeroTruncated",
    "glm",
    "glm_arrays",
]
