"""The commands that fit models: fit, compare and suggest."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import deviance as dv
from deviance.cli.options import BayesOptions, given
from deviance.cli.output import print_json, shown
from deviance.cli.wording import for_the_shell, note
from deviance.data.files.source import Source, expand
from deviance.data.files.writing import STANDARD_OUTPUT, require_no_input
from deviance.data.sources import as_table
from deviance.errors import FormulaError, listed

_FACTS = (
    *("formula", "link", "coef", "se", "statistic", "pvalues", "family_params", "nobs", "df_residual", "n_params"),
    *("dispersion", "deviance", "null_deviance", "loglik", "aic", "aicc", "bic", "r2"),
    *("converged", "iterations", "aliased", "separated"),
)


@dataclass(frozen=True)
class Wishes:
    """What is wanted from a fit, beside its summary."""

    check: bool
    group: str | None
    time: str | None
    anova: int | None
    means: list[str]
    contrasts: list[str]
    exponentiate: bool
    report: str | None
    save: str | None
    json: bool


def fit(source: Source, formula: str, arguments: dict[str, Any], sampling: BayesOptions, wishes: Wishes) -> None:
    _require_free(wishes, expand(source.path))
    independence = given(group=wishes.group, time=wishes.time)
    if arguments.get("cov") == "HAC":
        arguments = {**arguments, "time": independence.get("time") if wishes.check else independence.pop("time", None)}
    model: Any
    if sampling.bayes:
        of_glm = ("method", "quadrature", "cov", "cluster", "lags", "sampling_weights", "strata")
        unused = {name.replace("_", "-"): arguments.get(name) for name in of_glm} | independence
        unused |= {name: getattr(wishes, name) for name in ("anova", "exponentiate", "save")}
        if flags := [f"--{name}" for name, value in unused.items() if value]:
            raise FormulaError(f"{listed(flags)} cannot be used with --bayes.")
        model = dv.bayes(formula, source, **arguments, **sampling.arguments())
    elif sampling.arguments():
        raise FormulaError("--prior, --draws and --seed need --bayes.")
    else:
        model = dv.glm(formula, source, **arguments)

    try:
        _show(model, wishes, independence, sampling.bayes)
    finally:  # the files must be written even under `| head`
        if wishes.save:
            model.save(wishes.save)
            note(f"Saved the model to {wishes.save}.")
        if wishes.report:
            model.report(wishes.report, **independence)
            note(f"Wrote the report to {wishes.report}.")


def _require_free(wishes: Wishes, inputs: list[str]) -> None:
    """Before the fit, which may be long."""
    require_no_input(STANDARD_OUTPUT, inputs)
    if wishes.save:
        from deviance.storage.document import MODEL

        MODEL.require_free(wishes.save, inputs)
    if wishes.report:
        from deviance.present.page import REPORT

        REPORT.require_free(wishes.report, inputs)
    if wishes.save and wishes.report and os.path.realpath(wishes.save) == os.path.realpath(wishes.report):
        raise FormulaError("--save and --report name the same file.")


def _show(model: Any, wishes: Wishes, independence: dict[str, str], is_bayesian: bool) -> None:
    tables = {"ratios": model.table(exponentiate=True)[["estimate", "lower", "upper"]]} if wishes.exponentiate else {}
    if wishes.anova:
        tables["anova"] = model.anova(wishes.anova)
    for question in ("means", "contrasts"):
        for text in getattr(wishes, question):
            names, by = _variables(text, model._model.columns)
            tables[f"{question} of {text}"] = getattr(model, question)(names, by=by)
    checks = model.check(**independence) if wishes.check or independence else None
    if wishes.json:
        facts = _posterior_facts(model) if is_bayesian else {name: getattr(model, name) for name in _FACTS}
        if not is_bayesian and model._model.groups:
            facts |= {name: getattr(model, name) for name in ("components", "singular", "icc")}
        if not is_bayesian and model._model.smooths:
            facts["smooths"] = model.smooths
        verdicts = {} if checks is None else {"ok": checks.ok, "checks": checks.table}
        summary = model.summary()
        words = {"setup": dict(summary.setup), "notes": list(map(for_the_shell, summary.notes))}
        print_json({"family": model.family.name, **facts, **tables, **verdicts, **words})
    else:
        titles = {"ratios": "Exponentiated, with 95% limits", "anova": f"Tests of terms (type {wishes.anova})"}
        sections = [
            str(model),
            *(f"{titles.get(name, name[0].upper() + name[1:])}\n{shown(table)}" for name, table in tables.items()),
        ]
        print(*map(for_the_shell, sections if checks is None else [*sections, str(checks)]), sep="\n\n")


def _variables(text: str, columns: list[str]) -> tuple[list[str], list[str]]:
    """Those before and after the bar of "a + b | c", unless the whole is a column's name."""
    if text in columns:
        return [text], []
    names, by = ([name.strip(" `") for name in side.split("+") if name.strip()] for side in text.partition("|")[::2])
    return names, by


def _posterior_facts(posterior: dv.Posterior) -> dict[str, Any]:
    facts = {name: getattr(posterior, name) for name in ("formula", "link", "coef", "se", "nobs")}
    return {**facts, "table": posterior.table(), "priors": {name: str(p) for name, p in posterior.priors.items()}}


def compare(
    source: Source, formulas: Sequence[str], families: list[dict[str, Any]], criterion: str, anova: bool, json: bool
) -> None:
    if len(formulas) * len(families) < 2:
        raise FormulaError("A comparison needs two formulas or more, or two families or more (repeat --family).")
    data = as_table(source)
    fits = [dv.glm(formula, data, **arguments) for arguments in families for formula in formulas]
    tables = {"models": dv.compare(*fits, criterion=criterion)} | ({"anova": dv.anova(*fits)} if anova else {})
    if json:
        print_json({"criterion": criterion, **tables})
    else:
        print(for_the_shell("\n\n".join(map(shown, tables.values()))))


def suggest(source: Source, formula: str, arguments: dict[str, Any], json: bool) -> None:
    suggestions = dv.suggest(formula, source, **arguments)
    if json:
        print_json({"recommended": suggestions.name, "models": suggestions.table})
    else:
        print(for_the_shell(str(suggestions)))
