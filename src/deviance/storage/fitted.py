"""A fit without its rows. The statistics that were taken from the rows are stored in their place."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deviance.errors import without_controls
from deviance.estimation.mixed.effects import Variation
from deviance.families.base import Family
from deviance.families.links import BaseLink
from deviance.formula.evaluate import Functions
from deviance.inference.findings import Findings
from deviance.inference.likelihood.goodness import Null
from deviance.inference.results import Results
from deviance.storage.document import Document
from deviance.storage.estimate import covariance_entry, covariance_from, estimate_entry, estimate_from
from deviance.storage.model import model_entries, model_from
from deviance.storage.random_effects import variation_entry, variation_from
from deviance.variance.sandwich import Robust


@dataclass(frozen=True)
class SavedResults(Results):
    statistics: dict[str, float]
    saved_robust: Robust | None
    saved_variation: Variation | None = None

    @property
    def variation(self) -> Variation | None:
        return self.saved_variation

    @property
    def deviance(self) -> float:
        return self.statistics["deviance"]

    @property
    def loglik(self) -> float:
        return self.statistics["loglik"]

    @property
    def dispersion(self) -> float:
        return self.statistics["dispersion"]

    @property
    def response_dispersion(self) -> float:
        return self.statistics["response_dispersion"]

    @property
    def robust(self) -> Robust | None:
        return self.saved_robust


class SavedNull(NamedTuple):
    deviance: float
    loglik: float
    df_residual: int


def fitted_entries(fitted: Results, null: Null, findings: Findings) -> Document:
    columns = zip(fitted.model.names, fitted.estimate.coefficients, fitted.standard_errors, strict=True)
    return {
        **model_entries(fitted.specification, fitted.model),
        "parameters": [{"name": name, "estimate": value, "se": se} for name, value, se in columns],
        "profiled": [{"name": name, "estimate": value, "se": se} for name, (value, se) in fitted.given.items()],
        "statistics": {
            "nobs": fitted.nobs,
            "clusters": fitted.n_clusters,
            "dispersion": fitted.dispersion,
            "response_dispersion": fitted.response_dispersion,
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
        "robust": fitted.robust
        and {
            "kind": fitted.robust.kind,
            "covariance": covariance_entry(fitted.covariance),
            "df": fitted.robust.df,
            "coefficient_df": fitted.coefficient_df.tolist() if np.ndim(fitted.coefficient_df) else None,
        },
        "variation": fitted.variation and variation_entry(fitted.variation),
    }


def fitted_from(
    saved: Document, family: Family | None, link: BaseLink | None, functions: Functions
) -> tuple[Results, Null, Findings]:
    specification, model = model_from(saved, family, link, functions)
    if model.names != [without_controls(parameter["name"]) for parameter in saved["parameters"]]:
        raise ValueError("its parameters are not those of its formulas and family")
    statistics, found = saved["statistics"], saved["findings"]
    profiled = {entry["name"]: (entry["estimate"], entry["se"]) for entry in saved["profiled"]}
    estimate, robust = estimate_from(saved["solution"]), saved["robust"]
    counts = statistics["nobs"], statistics["clusters"]
    fitted = SavedResults(
        specification,
        model,
        estimate,
        *counts,
        profiled,
        statistics,
        robust and _robust_from(robust),
        saved["variation"] and variation_from(saved["variation"]),
    )
    null = SavedNull(**statistics["null"])
    return fitted, null, Findings(found["aliased"], found["separated"], found["boundaries"], found["separation"])


def _robust_from(entry: Document) -> Robust:
    each = None if entry["coefficient_df"] is None else np.array(entry["coefficient_df"], dtype=float)
    return Robust(entry["kind"], covariance_from(entry["covariance"]), entry["df"], None, each)
