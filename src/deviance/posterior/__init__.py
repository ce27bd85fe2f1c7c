"""The result of `bayes`."""

from deviance.posterior.front import Posterior

__all__ = ["Posterior"]
