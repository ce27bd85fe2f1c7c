"""A specification and a table give a model and its rows."""

from __future__ import annotations

import numpy as np

from deviance.data.checksums import NO_CHECKSUMS
from deviance.data.partitions.base import PartitionedTable
from deviance.data.table import Table
from deviance.errors import DataError, FormulaError
from deviance.estimation.rows import Rows, RowsInMemory
from deviance.families.base import Family, Predictor
from deviance.formula.coding import Coding, Shape, code
from deviance.formula.evaluate import Scope
from deviance.formula.terms import Formula
from deviance.model.cases import Cases
from deviance.model.groupings import learn_groups
from deviance.model.model import Model
from deviance.model.response import with_response
from deviance.model.size import check_mixed_size, check_size
from deviance.model.smooths import require_distinct, smooth_nodes
from deviance.model.specification import Specification
from deviance.model.variables import Variables, read_formulas

# If no more of a partitioned table's rows than this can be used, they are loaded.
LOAD_ROWS = 100_000


def prepare(specification: Specification, table: Table, *, has_priors: bool = False) -> tuple[Model, Cases]:
    """With priors, a model may have more coefficients than rows."""
    family, formulas = specification.full_family(), read_formulas(specification, table)
    _require_offered(specification, family, formulas, has_priors)
    if smooths := smooth_nodes(list(formulas.values()), specification.functions or {}):
        _require_smooths_offered(smooths[0].text, specification, formulas, table, has_priors)
    elif specification.method == "reml" and not family.is_quadratic:
        raise FormulaError(
            'method="reml" is for smooths and for the linear model: the Gaussian family with the identity link and no '
            'dispersion=. Use method="ml".'
        )
    if not table.n_rows:
        raise DataError("The table has no rows.")
    if isinstance(table, PartitionedTable):
        return _prepare_partitioned(specification, family, formulas, table)
    variables = Variables(specification, formulas, Scope(table, specification.functions or {}))
    if not variables.n:
        raise variables.dropped.all_rows_error(table.n_rows)
    nobs = variables.nobs
    model, clusters = _learn(family, variables, np.inf if has_priors else nobs), variables.clusters()
    rows = RowsInMemory(variables.block(model, clusters, variables.population / nobs))
    return model, Cases(rows, nobs, table, variables.left_out, variables.dropped, variables.checksums, clusters)


def _require_offered(
    specification: Specification, family: Family, formulas: dict[str, Formula], has_priors: bool
) -> None:
    specification.require_consistent_errors()
    if not (terms := [term for formula in formulas.values() for term in formula.random]):
        return
    obstacles = {
        f"the {family.title} family, which has no likelihood to integrate. For extra variation, use negative_binomial "
        "or beta_binomial": not family.has_likelihood,
        f"the {family.title} family. Fit each level against the others with the binomial": (
            not family.offers_random_effects
        ),
        'method="firth"': specification.method == "firth",
        "bayes(). Use glm()": has_priors,
        "sampling weights or strata. Weights that are not whole, on a 0/1 response, count as such. Give the groups "
        "as cluster= instead": specification.is_survey,
        "cov= or cluster=. The random effects already allow for the groups": specification.is_robust,
    }
    for obstacle in (obstacle for obstacle, applies in obstacles.items() if applies):
        raise FormulaError(f"Random effects such as {terms[0]} cannot be combined with {obstacle}.")


def _require_smooths_offered(
    smooth: str, specification: Specification, formulas: dict[str, Formula], table: Table, has_priors: bool
) -> None:
    obstacles = {
        'random effects such as (1 | g). Write s(g, bs = "re") for those': any(f.random for f in formulas.values()),
        f'method="{specification.method}". Smoothness is chosen by REML': specification.method in ("ml", "firth"),
        "bayes(). Use ns() there": has_priors,
        "robust errors or sampling weights. Use ns() with those": specification.is_robust,
        "a table that is read in pieces. Load it, or use ns()": isinstance(table, PartitionedTable),
    }
    for obstacle in (obstacle for obstacle, applies in obstacles.items() if applies):
        raise FormulaError(f"Smooths such as {smooth} cannot be combined with {obstacle}.")


def _prepare_partitioned(
    specification: Specification, family: Family, formulas: dict[str, Formula], table: PartitionedTable
) -> tuple[Model, Cases]:
    from deviance.model.first_pass import Evaluator, first_pass
    from deviance.model.streaming import Coder, StreamedRows

    evaluator = Evaluator.of(specification, formulas, table)
    found = first_pass(table, evaluator)
    if not found.nobs:
        raise found.dropped.all_rows_error(table.n_rows)
    examples = evaluator(found.examples)
    model, clusters = _learn(family, examples, found.nobs), examples.clusters()
    coder = Coder(evaluator, model, clusters, found.population / found.nobs)
    rows: Rows = StreamedRows(table, coder, found.left_out, {0: found.pool})
    rows = rows.sample(rows.n) if rows.n <= LOAD_ROWS else rows
    return model, Cases(rows, found.nobs, table, found.left_out, found.dropped, NO_CHECKSUMS, clusters)


def _learn(family: Family, variables: Variables, nobs: float) -> Model:
    for node in variables.predictor_nodes:
        variables.check_text(node)
    family, response, scope = with_response(family, variables.observed()), variables.response, variables.scope
    name, codings = response.value if response.kind == "name" else response.text, _codings(family.predictors, variables)
    offsets, has_array_offset = tuple(variables.offsets), bool(variables.offset_arrays)
    learned, functions, meanings = scope.learned, scope.functions, variables.meanings()
    model = Model(
        family,
        name,
        codings,
        offsets,
        has_array_offset,
        learned,
        functions,
        meanings,
        variables.is_matrix,
        variables.exposure_node,
        learn_groups(family.predictors, variables.formulas, variables),
    )
    check_size(model.schema, nobs, variables.n)
    require_distinct(model.smooths)
    check_mixed_size(model.schema, model.groups)
    if (has_array_offset or model.offset_nodes(0)) and sum(coding is model.main for coding in codings) > 1:
        raise FormulaError(
            f"An offset has no meaning for the {family.title} family, which has a predictor for each level."
        )
    return model


def _codings(predictors: tuple[Predictor, ...], frame: Variables) -> tuple[Coding | None, ...]:
    codings: dict[str, Coding] = {}
    for predictor in predictors:
        if predictor.source in frame.formulas and predictor.source not in codings:
            formula = frame.formulas[predictor.source]
            shapes = [
                Shape(name) if frame.is_matrix else Shape.of(name, frame.variables[text])
                for text, name in formula.shown_names.items()
            ]
            codings[predictor.source] = code(formula, tuple(shapes), bool(predictor.constant_in))
    return tuple([codings.get(predictor.source) for predictor in predictors])
