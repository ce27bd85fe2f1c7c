"""A fit without its rows. The statistics that were taken from the rows are stored in their place."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.errors import NotDefinedError, without_controls
from deviance.families.base import Family
from deviance.families.links import BaseLink
from deviance.formula.evaluate import Functions
from deviance.inference.findings import Findings
from deviance.inference.fitted import Fitted
from deviance.inference.goodness import NullModel
from deviance.storage.document import Document
from deviance.storage.estimate import covariance_entry, covariance_from, estimate_entry, estimate_from
from deviance.storage.model import model_entries, model_from


class _Remains:
    """Stands for something that held the rows. Asking for more than was saved says why that is not there."""

    def __init__(self, **saved: Any) -> None:
        vars(self).update(saved)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # as pickle and copy ask
            raise AttributeError(name)
        raise NotDefinedError(
            "This needs the rows that the model was fitted to, and a saved model holds none. It gives its "
            "estimates, Wald intervals and tests, and predictions for data that you hand it. For the rest, fit again."
        )


def fitted_entries(fitted: Fitted, null: NullModel, findings: Findings) -> Document:
    columns = zip(fitted.model.names, fitted.estimate.coefficients, fitted.standard_errors, strict=True)
    return {
        **model_entries(fitted.specification, fitted.model),
        "parameters": [{"name": name, "estimate": value, "se": se} for name, value, se in columns],
        "profiled": [{"name": name, "estimate": value, "se": se} for name, (value, se) in fitted.given.items()],
        "statistics": {
            "nobs": fitted.cases.nobs,
            "clusters": fitted.cases.n_clusters,
            "dispersion": fitted.dispersion,
            "deviance": fitted.deviance,
            "loglik": fitted.loglik,
            "null": {"deviance": null.deviance, "loglik": null.loglik, "df_residual": null.df_residual},
        },
        "findings": {
            "aliased": findings.aliased,
            "separated": findings.separated,
            "boundaries": findings.boundaries,
            "separation": findings.separation,
        },
        "solution": estimate_entry(fitted.estimate),
        "robust_covariance": covariance_entry(fitted.covariance) if fitted.specification.is_robust else None,
    }


def fitted_from(
    saved: Document, family: Family | None, link: BaseLink | None, functions: Functions
) -> tuple[Fitted, NullModel, Findings]:
    specification, model = model_from(saved, family, link, functions)
    if model.names != [without_controls(parameter["name"]) for parameter in saved["parameters"]]:
        raise ValueError("its parameters are not those of its formulas and family")
    statistics, found = saved["statistics"], saved["findings"]
    cases: Any = _Remains(nobs=statistics["nobs"], n_clusters=statistics["clusters"])
    solution: Any = _Remains(estimate=estimate_from(saved["solution"]))
    null: Any = _Remains(**statistics["null"])
    profiled = {entry["name"]: (entry["estimate"], entry["se"]) for entry in saved["profiled"]}
    fitted = Fitted(specification, model, cases, solution, profiled)
    cached = {name: statistics[name] for name in ("dispersion", "deviance", "loglik")}
    cached["standard_errors"] = np.array([parameter["se"] for parameter in saved["parameters"]], dtype=float)
    if saved["robust_covariance"]:
        cached["covariance"] = covariance_from(saved["robust_covariance"])
    vars(fitted).update(cached)
    return fitted, null, Findings(found["aliased"], found["separated"], found["boundaries"], found["separation"])
