"""Quasi-likelihood: a mean and a variance function, with the dispersion estimated and no distribution."""

from __future__ import annotations

import re
from typing import Any

from deviance.errors import FormulaError
from deviance.families.base import Family
from deviance.families.continuous import Gaussian
from deviance.families.exponential import PowerVariance
from deviance.families.links import BaseLink
from deviance.families.proportions import Binomial
from deviance.families.support import NON_NEGATIVE, POSITIVE_NUMBERS


class _Quasi(Family):
    dispersion: float | None = None
    has_likelihood = discrete = offers_firth = False
    exponential_form: Any = None
    variance_name: str | None = None
    quasi: str | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        return {"variance": self.variance_name} if self.variance_name else {}


class QuasiPoisson(_Quasi, PowerVariance):
    name, title, notation = "quasipoisson", "quasi-Poisson", "mean μ, variance φ·μ"
    support, canonical, power = NON_NEGATIVE, "log", 1


class QuasiBinomial(_Quasi, Binomial):
    name, title, notation = "quasibinomial", "quasi-binomial", "mean μ, variance φ·μ(1 − μ)/n"


class _QuasiGaussian(_Quasi, Gaussian):
    pass


def Quasi(variance: str = "constant", link: str | BaseLink | None = None) -> Family:  # noqa: N802
    """A quasi family whose variance is phi times "constant", "mu", "mu(1-mu)", or a power such as "mu^2"."""
    text = str(variance).replace(" ", "")
    family: Family
    if text == "constant":
        family = _QuasiGaussian()
    elif text == "mu(1-mu)":
        family = QuasiBinomial()
    elif found := re.fullmatch(r"mu(?:\^([1-9](?:\.[0-9]+)?))?", text):
        power = float(found[1] or 1)
        family = QuasiPoisson().changed(
            power=power, canonical=None, support=NON_NEGATIVE if power < 2 else POSITIVE_NUMBERS
        )
    else:
        raise FormulaError(f'variance={variance!r} is not known. Use "constant", "mu", "mu^2", "mu^3" or "mu(1-mu)".')
    notation = "mean μ, variance φ" + ("" if text == "constant" else "·" + text.replace("mu", "μ"))
    described = family.changed(name="quasi", title=f"quasi (variance {text})", notation=notation, variance_name=text)
    return described.changed(default_link="identity").with_link("identity" if link is None else link)
