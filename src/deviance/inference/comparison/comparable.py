"""Whether the likelihoods of several fits are of the same data, and so can be compared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deviance.arrays import Array, per_row
from deviance.data.levels import parse_numbers
from deviance.errors import ComparisonError, listed
from deviance.estimation.rows import Block
from deviance.families.base import Family
from deviance.inference.fitted import Fitted
from deviance.model.cases import Cases
from deviance.model.model import Model

SAMPLE = 50_000  # rows that are compared one by one


class Analysis(NamedTuple):
    model: Model
    cases: Cases

    @property
    def family(self) -> Family:
        return self.model.family


def require_comparable(fits: Mapping[str, Fitted]) -> None:
    require_same_data({name: Analysis(fitted.model, fitted.cases) for name, fitted in fits.items()})
    if 0 < len(firth := [name for name, fitted in fits.items() if fitted.specification.method == "firth"]) < len(fits):
        raise ComparisonError(f"Firth's penalty is in only {listed(map(repr, firth))}. Fit all with the same method=.")


def on_one_criterion(fits: Mapping[str, Fitted]) -> tuple[dict[str, Fitted], list[str]]:
    """With a note. REML's likelihood is of the residuals, so it compares only fits with the same fixed effects."""

    def fixed(fitted: Fitted) -> tuple[object, ...]:
        return fitted.is_reml, frozenset(fitted.model.names), frozenset(n.text for n in fitted.model.offset_nodes(0))

    if not any(fitted.is_reml for fitted in fits.values()):
        return dict(fits), []
    if len(set(map(fixed, fits.values()))) == 1:
        return dict(fits), ["The likelihoods are REML's, which compare since the fixed effects are the same."]
    note = "Fits by REML were refitted by maximum likelihood, since REML cannot compare these fixed effects."
    return {name: fitted.by_ml for name, fitted in fits.items()}, [note]


def require_same_data(analyses: Mapping[str, Analysis]) -> None:
    (name, first), *others = analyses.items()
    observed = _observed(first)
    for other_name, other in others:
        pair = f"{name!r} and {other_name!r}"
        _require_same_rows(first, other, pair)
        _require_same_response(first, other, (observed, _observed(other)), pair)


def _observed(analysis: Analysis) -> tuple[Array, Array]:
    """What was measured or counted, whether it is censored, and how often it counts: by row, and summed.

    Of a long table only a sample is given by row.
    """

    def columns(block: Block) -> Array:
        response, frequencies = block.response, block.counts
        event = 1.0 if response.event is None else response.event
        values = (
            _numbers(analysis, response.y) * response.trials,
            event,
            frequencies * analysis.family.repeats(response),
        )
        return np.column_stack([per_row(column, block.n) for column in values])

    analysis.cases.checksums.verify()
    rows = analysis.cases.rows
    return rows.sample(SAMPLE).collect(columns), rows.total(lambda block: np.abs(columns(block)).sum(axis=0))


def _require_same_rows(a: Analysis, b: Analysis, pair: str) -> None:
    one, other = a.cases, b.cases
    is_one_table = one.table.n_rows == other.table.n_rows
    if (one.rows.n, one.nobs) == (other.rows.n, other.nobs) and (
        not is_one_table or np.array_equal(one.left_out, other.left_out)
    ):
        return
    gaps = list(one.dropped.missing_by_variable | other.dropped.missing_by_variable)
    remedy = "Fit both to the same table, with the same frequencies."
    if gaps:
        remedy = (
            f"Rows were dropped where {listed(gaps, last='or')} is missing. Drop them from the table before fitting."
        )
    raise ComparisonError(f"{pair} were fitted to different rows ({one.nobs:,} and {other.nobs:,} of them). {remedy}")


def _require_same_response(a: Analysis, b: Analysis, both: Sequence[tuple[Array, Array]], pair: str) -> None:
    (ours, our_sums), (theirs, their_sums) = both
    columns = zip(np.vstack([ours, our_sums]).T, np.vstack([theirs, their_sums]).T, strict=True)
    same_values, same_events, same_counts = (np.allclose(x, y, rtol=1e-9, atol=0) for x, y in columns)
    is_same = same_values and same_events
    if a.family.classes and b.family.classes and not is_same:  # which code a category has does not matter
        codes = np.column_stack([ours[:, 0], theirs[:, 0]])
        is_same = len(np.unique(codes, axis=0)) == len(np.unique(codes[:, 0])) == len(np.unique(codes[:, 1]))
    if not is_same and a.model.response != b.model.response:
        raise ComparisonError(
            f"{pair} model different responses, {a.model.response} and {b.model.response}, so their likelihoods are "
            'on different scales. Give both the same response. In place of log(y), try family="gamma", link="log".'
        )
    if not is_same:
        raise ComparisonError(
            f"{pair} were fitted to different values of {a.model.response}, or to rows in another order. "
            "Fit both to the same table."
        )
    if (
        a.family.has_likelihood
        and b.family.has_likelihood
        and not np.array_equal(_has_mass(a, ours), _has_mass(b, theirs))
    ):
        raise ComparisonError(
            f"Of {pair} ({a.family.title} and {b.family.title}), one gives a probability where the other gives a "
            "density, which has units. Compare families of one kind, or judge each by its check()."
        )
    if not same_counts:
        raise ComparisonError(
            f"The rows count differently in the likelihoods of {pair}. Give both the same weights and frequencies. "
            "If weights say how often a row occurred, pass them as frequencies=."
        )


def _numbers(analysis: Analysis, y: Array) -> Array:
    """Categories that are numbers can be compared with a count."""
    values = parse_numbers(levels) if (levels := analysis.family.levels) else None
    return y if values is None or np.isnan(values).any() else values[y.astype(int)]


def _has_mass(analysis: Analysis, observed: Array) -> Array:
    """Where the likelihood is a probability: everywhere, or at the exact zeros of a family such as Tweedie's."""
    return np.asarray(analysis.family.discrete | (observed[:, 0] == analysis.family.means[0]))
