"""What was asked for, and how rows become columns: formulas, levels, knots and centres."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from deviance.families.base import Family
from deviance.families.links import BaseLink
from deviance.families.registry import as_family
from deviance.formula.coding import CodedTerm, Coding, Shape
from deviance.formula.evaluate import Functions
from deviance.formula.own_functions import are_same, probed
from deviance.formula.syntax import Node, parse_expression
from deviance.formula.terms import Formula, read_formula
from deviance.model.groupings import Effects, Groups
from deviance.model.model import Model
from deviance.model.specification import Specification
from deviance.storage.columns import column_entries, meanings_from
from deviance.storage.document import Document
from deviance.storage.family import (
    changed,
    family_entry,
    family_from,
    needed,
    require_same_family,
    with_learned,
)

_ARGUMENTS = (
    *("weights", "frequencies", "offset", "exposure", "zero_inflation", "hurdle", "dispersion"),
    *("method", "quadrature", "cov", "cluster", "missing", "sampling_weights", "strata", "time", "lags"),
)


def model_entries(specification: Specification, model: Model) -> Document:
    given = {name: getattr(specification, name) for name in _ARGUMENTS}
    codings = {p.source: coding for p, coding in zip(model.predictors, model.codings, strict=True) if coding}
    return {
        "call": {"formula": str(specification.formula), **{name: _argument(value) for name, value in given.items()}},
        "family": family_entry(as_family(specification.family, specification.link), model.family),
        "response": {"name": model.response, "learned": asdict(model.family.reader)},
        "formulas": {source: _coding_entry(coding) for source, coding in codings.items()},
        "groupings": list(map(_groups_entry, model.groups)),
        "offsets": [node.text for node in model.offsets],
        "exposure": model.exposure and model.exposure.text,
        "offset_was_array": model.has_array_offset,
        "columns": column_entries(model),
        "from_matrix": model.is_from_matrix,
        "learned": model.learned,
        "functions": sorted({call.value for call in _own_calls(model)}),
    }


def _argument(value: Any) -> Any:
    """An array has a value for each training row, so it is not stored."""
    return value if isinstance(value, str | int | float | None) else "an array"


def _own_calls(model: Model) -> list[Node]:
    """The calls of the user's own functions that a prediction needs."""
    return [
        part for node in model.nodes for part in node.walk() if part.kind == "call" and part.value in model.functions
    ]


def _coding_entry(coding: Coding) -> Document:
    formula = coding.formula
    shapes = {text: shape for term in coding.terms for text, shape in zip(term.variables, term.shapes, strict=True)}
    return {
        "response": formula.response and formula.response.text,
        "intercept": formula.intercept,
        "intercept_column": coding.has_intercept,
        "variables": [_variable_entry(text, shapes[text]) for text in formula.variables],
        "terms": [{"variables": term.variables, "drops_first_level": term.skips} for term in coding.terms],
        "offsets": [node.text for node in formula.offsets],
        "random": list(map(str, formula.random)),
    }


def _groups_entry(groups: Groups) -> Document:
    terms = [
        {"term": str(own.term), "predictor": own.predictor, "effects": _coding_entry(own.coding)}
        | {"positions": own.positions, "centres": own.centres}
        for own in groups.terms
    ]
    return {"name": groups.name, "levels": groups.labels, "combinations": groups.cells, "terms": terms}


def _groups_from(entry: Document, family: Family) -> Groups:
    terms = []
    for own in entry["terms"]:
        (term,), prefix = read_formula(f"~ {own['term']}").random, family.predictors[own["predictor"]].prefix
        columns = _coding_from(own["effects"]), tuple(own["positions"]), tuple(own["centres"])
        terms.append(Effects(term, own["predictor"], prefix, *columns))
    cells = entry["combinations"] and np.array(entry["combinations"], dtype=np.intp)
    return Groups(entry["name"], terms[0].term.groups, tuple(map(tuple, entry["levels"])), cells, tuple(terms))


def _variable_entry(text: str, shape: Shape) -> Document:
    labels = {} if shape.labels is None else {"levels" if shape.is_factor else "columns": shape.labels}
    return {"expression": text, "name": shape.name, **labels, **({"smooth": True} if shape.is_smooth else {})}


def model_from(
    saved: Document, family: Family | None, link: BaseLink | None, functions: Functions
) -> tuple[Specification, Model]:
    for name in saved["functions"]:
        if name not in functions:
            raise needed("function", name, f"functions={{{name!r}: ...}}")
    functions = {name: functions[name] for name in saved["functions"]}
    specification = Specification(
        family=family_from(saved["family"], family, link), functions=functions, **saved["call"]
    )
    family = with_learned(specification.full_family(), saved["response"]["learned"])
    codings = {source: _coding_from(entry) for source, entry in saved["formulas"].items()}
    if profiled := {entry["name"]: entry["estimate"] for entry in saved["profiled"]}:
        family = family.given(profiled)
    require_same_family(saved["family"], family)
    model = Model(
        family,
        saved["response"]["name"],
        tuple(codings.get(predictor.source) for predictor in family.predictors),
        _nodes(saved["offsets"]),
        saved["offset_was_array"],
        saved["learned"],
        functions,
        meanings_from(saved["columns"]),
        saved["from_matrix"],
        saved["exposure"] and parse_expression(saved["exposure"]),
        tuple(_groups_from(entry, family) for entry in saved["groupings"]),
    )
    for call in _own_calls(model):
        probes = model.learned.get(call.text)  # format version 1 has none
        if probes and not are_same(probed(functions[call.value], call.words, probes["arguments"]), probes["results"]):
            raise changed("function", call.value)
    return specification, model


def _nodes(texts: list[str]) -> tuple[Node, ...]:
    return tuple(map(parse_expression, texts))


def _coding_from(entry: Document) -> Coding:
    shapes = {variable["expression"]: _shape_from(variable) for variable in entry["variables"]}
    terms: list[CodedTerm] = []
    for term in entry["terms"]:
        start, variables = terms[-1].stop if terms else int(entry["intercept_column"]), tuple(term["variables"])
        terms.append(
            CodedTerm(variables, tuple(map(shapes.__getitem__, variables)), tuple(term["drops_first_level"]), start)
        )
    formula = Formula(
        entry["response"] and parse_expression(entry["response"]),
        tuple(term.variables for term in terms),
        {text: parse_expression(text) for text in shapes},
        entry["intercept"],
        _nodes(entry["offsets"]),
        random=tuple(term for text in entry["random"] for term in read_formula(f"~ {text}").random),
    )
    return Coding(formula, tuple(terms), entry["intercept_column"])


def _shape_from(variable: Document) -> Shape:
    labels = variable.get("levels", variable.get("columns"))
    return Shape(variable["name"], labels and tuple(labels), "levels" in variable, "smooth" in variable)
