"""The kind of refit that suits a fit."""

from deviance.inference.fitted import Fitted
from deviance.inference.likelihood.refit import Refitter
from deviance.inference.smooths import refuse_smooths


def refitter_for(fitted: Fitted, holds_variances: bool = False) -> Refitter:
    """REML likelihoods do not compare across coefficients, so its `fitted` is then the fit by maximum likelihood."""
    refuse_smooths(fitted.model, "Profiles and refits of the likelihood are", "Use Wald's intervals and tests.")
    if not fitted.model.groups:
        return Refitter(fitted)
    from deviance.inference.mixed.refit import MixedRefitter

    return MixedRefitter(fitted.by_ml, holds_variances)
