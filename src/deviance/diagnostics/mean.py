"""The mean's structure: a missing curve or interaction, the link, and the slope of the offset."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from deviance.arrays import Array, Integers, per_row
from deviance.data.table import Table
from deviance.diagnostics.added import Candidate, Gain, Linearized, least_pvalue
from deviance.diagnostics.evidence import Effect, Evidence
from deviance.diagnostics.verdicts import ALPHA, Check, update
from deviance.errors import listed
from deviance.families.links import LINKS, UNIT
from deviance.formula.evaluate import Scope
from deviance.formula.smooths.functions import variables_of
from deviance.formula.terms import Formula, read_formula, spelt

NAME, TEST = "mean_structure", "score tests of added terms"
MOST_INTERACTING = 12
MOST_REPAIRS = 3
_MOSTLY_USED = 0.5  # share of a smooth's columns, in effective degrees of freedom
_LINKS = {True: ("logit", "probit", "cloglog", "loglog", "cauchit"), False: ("log", "identity", "sqrt", "inverse")}


@dataclass(frozen=True)
class Omission:
    """What the model may lack. The term `new` is added, or takes the place of the variable `old`."""

    words: str
    new: str = ""
    old: str = ""

    def repaired(self, formula: Formula) -> Formula:
        terms = [tuple(self.new if name == self.old else name for name in term) for term in formula.terms]
        return read_formula(str(replace(formula, terms=tuple(terms + [(self.new,)] * (not self.old)))))


_LINK, _INTERCEPT = Omission("the link"), Omission("an intercept", "1")


def check_mean(evidence: Evidence, clusters: Integers | None = None) -> Check:
    gains, faults = _examined(evidence, clusters)
    if not gains:
        return Check(NAME, "not checked", "The model leaves no curve, interaction or link to test.")
    is_plain = clusters is None and evidence.block.clusters is None and not evidence.has_case_weights
    is_plain &= not evidence.model.groups  # whose distribution can make up for any link
    if not faults and is_plain and evidence.family.classes and least_pvalue(gains) < 0.5:
        faults = _likelier_link(evidence)
    if not faults:
        finding = "No sign of a missing curve or interaction, or of a wrong link."
        if least_pvalue(gains) < ALPHA:
            finding = "The departures from the fitted means are too small to matter."
        return Check(NAME, "pass", finding, pvalue=least_pvalue(gains), test=TEST)

    worst = faults[0]
    size = worst.statistic / evidence.nobs
    term = next((fault for fault in faults if fault.about is not _LINK), None)
    link = _best_link(evidence)
    # A link adds no coefficient, so it is preferred if it gains nearly as much as the best term and leaves no fault.
    if link and (not term or (link.gain > 0.8 * term.raw / evidence.nobs and not _examined(link.trial)[1])):
        finding = f"The {link.name} link fits better than the {evidence.family.link.name} link."
        advice, remedy = "Change the link.", update(link=link.name)
    elif term and term.about.new:
        words, formula = _repairs(evidence, term.about)
        finding, advice, remedy = f"The model misses {listed(words)}.", "Let the model follow it.", update(formula)
    else:
        finding = f"The model misses {term.about.words}." if term else "The means bend away from the linear predictor."
        advice, remedy = "Look at plot() for the pattern; a predictor may be missing, or need a transformation.", None
    return Check(
        NAME,
        "flag",
        f"{finding} The pattern makes up about {min(size, 0.99):.{0 if size > 0.095 else 1}%} of the variation left.",
        "Predictions are too high in some places and too low in others, and the coefficients average over that.",
        advice,
        remedy,
        size,
        worst.pvalue,
        TEST,
    )


def _examined(
    evidence: Evidence, clusters: Integers | None = None
) -> tuple[list[Gain[Omission]], list[Gain[Omission]]]:
    """The gains, and those of them that are both significant and large."""
    model, linearized = evidence.model, Linearized.of(evidence, clusters)
    ks = [k for k, coding in enumerate(model.codings) if coding is model.main]
    candidates = [Candidate(about, dict.fromkeys(ks, columns)) for about, columns in _omissions(evidence)]
    gains = linearized.gains(
        candidates + list(_link_candidates(evidence, 1 + len(candidates) / 4) if len(ks) == 1 else ())
    )
    products = evidence.block.products(evidence.fitted.estimate.beta)
    explained = 0.0
    for k in ks:
        weights, eta = evidence.counts * linearized.information[k, k], per_row(products[k], evidence.n)
        explained += weights @ (eta - weights @ eta / weights.sum()) ** 2

    def matters(gain: Gain[Omission]) -> bool:
        share = gain.statistic / evidence.nobs
        return share > 0.02 or (share > 0.001 and gain.raw > 0.01 * explained)

    faults = [gain for gain in gains if gain.pvalue < ALPHA and matters(gain)]
    return gains, sorted(faults, key=lambda gain: gain.about is not _INTERCEPT)  # any curve can mimic an intercept


def _omissions(evidence: Evidence) -> Iterator[tuple[Omission, Array]]:
    model, effects = evidence.model, evidence.effects
    if not model.main.formula.intercept:
        yield _INTERCEPT, np.ones((evidence.n, 1))
    seen: set[str] = set()
    for effect in effects:
        if seen.isdisjoint(effect.node.names()):  # x, but not I(x^2) after it
            yield from _curves(evidence, effect)
        seen.update(effect.node.names())
    present = {frozenset(term) for term in model.main.formula.terms}
    strongest = sorted(effects, key=lambda effect: -effect.contribution.std())[:MOST_INTERACTING]
    for a, b in combinations(sorted(strongest, key=lambda effect: effect.term.start), 2):
        if frozenset((a.node.text, b.node.text)) not in present and not set(a.node.names()) & set(b.node.names()):
            columns = (a.few_columns[:, :, None] * b.few_columns[:, None, :]).reshape(evidence.n, -1)
            yield Omission(f"an interaction of {a.name} with {b.name}", _interaction(a, b)), columns
    if np.ndim(offset := evidence.offset) and np.ptp(offset) > 0:
        nodes = () if model.has_array_offset else model.offset_nodes(0)
        text = " + ".join(node.text for node in nodes)
        term = text if not nodes or (len(nodes) == 1 and nodes[0].kind in ("name", "call")) else f"I({text})"
        yield Omission(f"a slope other than 1 for the offset {text}".strip(), term), offset[:, None] - offset.mean()


def _interaction(a: Effect, b: Effect) -> str:
    """The term for it, if there is one."""
    if not (a.is_smooth or b.is_smooth):
        return spelt((a.node.text, b.node.text))
    a, b = (a, b) if a.is_smooth else (b, a)
    if a.is_curve and b.is_curve:
        return f"ti({variables_of(a.node)[0].text}, {variables_of(b.node)[0].text})"
    is_single = b.is_plain or b.term.shapes[0].is_factor
    return f"s({variables_of(a.node)[0].text}, by = {b.node.text})" if a.is_curve and is_single else ""


def _finer(evidence: Evidence, effect: Effect) -> Iterator[tuple[Omission, Array]]:
    """A smooth that uses most of its basis may need a larger one."""
    node, width, (inner,) = effect.node, effect.columns.shape[1], variables_of(effect.node)
    if evidence.fitted.estimate.edf[effect.term.start : effect.term.stop].sum() < _MOSTLY_USED * width:
        return
    columns = {name: evidence.column(name) for name in inner.names() if name in evidence.fitted.cases.table}
    scope = Scope(Table(columns, list(columns), evidence.n), evidence.model.functions, evidence.model.learned)
    distinct = np.unique(x := np.asarray(scope.variable(inner)))
    if (k := min(3 * (width + 1), len(distinct), evidence.n // 4)) > width + 3:
        kept = [
            f"{word} = {part.text}" for word, part in zip(node.words, node.parts, strict=True) if word not in ("", "k")
        ]
        term = f"{node.value}({', '.join([inner.text, f'k = {k}', *kept])})"
        words = f"detail in {inner.text}, for which the k of its smooth is too small"
        yield Omission(words, term, node.text), _spline_span(x, np.quantile(distinct, np.linspace(0, 1, k)))


def _curves(evidence: Evidence, effect: Effect) -> Iterator[tuple[Omission, Array]]:
    node, width = effect.node, effect.columns.shape[1]
    if effect.is_curve:
        yield from _finer(evidence, effect)
    if effect.is_plain:
        x, inner = effect.columns[:, 0], node
    elif node.value in ("poly", "ns", "bs") and node.parts[0].kind == "name":
        x, inner = np.asarray(evidence.column(node.parts[0].value)), node.parts[0]
    else:
        return
    if x.dtype.kind != "f" or (distinct := len(values := np.unique(x))) < width + 2:
        return
    words = f"a curve in {effect.name if effect.is_plain else inner.value}"
    if effect.is_plain:
        yield Omission(words, f"poly({node.text}, 2)", node.text), (x * x)[:, None]
    if 3 < distinct <= 6:
        yield Omission(words, f"factor({inner.text})", node.text), (x[:, None] == values[1:]).astype(float)
    elif distinct > width + 5:
        df = 4 if width < 3 else width + 3
        knots: Any = np.unique(np.quantile(x[evidence.evenly(2000)], np.linspace(0, 1, df + 1)))
        if len(knots) > 2:
            yield Omission(words, f"ns({inner.text}, df = {df})", node.text), _spline_span(x, knots)


def _spline_span(x: Array, knots: Array) -> Array:
    """Truncated powers that span the natural cubic splines. They are cheaper than the B-splines of `ns`."""
    x, knots = (x - knots[0]) / np.ptp(knots), (knots - knots[0]) / np.ptp(knots)
    beyond = np.maximum(x - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    bends = (cubes[:-1] - cubes[-1]) / (1 - knots[:-1, None])
    columns = np.vstack([x, bends[:-1] - bends[-1]]).T
    return np.asarray(columns - columns.mean(axis=0))


def _link_candidates(evidence: Evidence, weight: float) -> Iterator[Candidate[Omission]]:
    """Pregibon's test: under a wrong link, powers of the predictor have an effect."""
    linear = [per_row(eta, evidence.n) for eta in evidence.block.linear(evidence.fitted.estimate.beta)]
    thresholds = evidence.model.predictors[0].constant_in
    arguments = {k: linear[k] - linear[0] for k in thresholds} or {0: linear[0] - evidence.mean(linear[0])}
    if np.ptp(linear[0]) > 1e-9 * np.abs(linear[0]).max():
        powers = {k: np.column_stack([t * t, t * t * t]) for k, t in arguments.items()}
        for count in (1, 2):
            yield Candidate(_LINK, {k: columns[:, :count] for k, columns in powers.items()}, True, weight)


class _Link(NamedTuple):
    name: str
    gain: float  # in twice the log-likelihood for a dispersion of 1, for each row
    trial: Evidence


def _best_link(evidence: Evidence) -> _Link | None:
    """The link that fits best, unless that is the fit's own."""
    family = evidence.family
    if evidence.offset is not None or evidence.model.predictors[0].prefix:  # an offset is tied to its link
        return None
    base, found = evidence.baseline.fitted, []
    for name in _LINKS[family.means == UNIT or bool(family.levels)]:
        is_other = not family.link.is_same(LINKS[name])
        if is_other and (trial := evidence.trial(link=name)) and not trial.fitted.estimate.rows_on_edge:
            gain = trial.fitted.estimate.criterion - base.estimate.criterion
            gain = (trial.fitted.loglik - base.loglik) * base.dispersion if base.model.groups else gain
            found.append(_Link(name, 2 * gain / base.cases.nobs, trial))
    return max((link for link in found if link.gain > 0), key=lambda link: link.gain, default=None)


def _likelier_link(evidence: Evidence) -> list[Gain[Omission]]:
    """Single outcomes say so little about the link that only refits show it. Their likelihood can be trusted.

    Under the true link, another gains at most the square of a standard normal that is positive.
    """
    link = _best_link(evidence)
    if link is None or link.gain < 0.005:
        return []
    pvalue = 4 * float(special.ndtr(-np.sqrt(link.gain * evidence.baseline.nobs)))
    statistic = link.gain * evidence.nobs
    return [Gain(_LINK, 1, statistic, statistic, pvalue)] if pvalue < ALPHA else []


def _repairs(evidence: Evidence, first: Omission) -> tuple[list[str], str]:
    """Mend one omission after another. The words for them, and the formula for `update`."""
    old = formula = evidence.model.main.formula
    words: dict[str, None] = {}
    omission: Omission | None = first
    for _ in range(MOST_REPAIRS):
        if omission is None:
            break
        words[omission.words], formula = None, omission.repaired(formula)
        trial = evidence.trial(formula=str(formula))
        omission = next((fault.about for fault in _examined(trial)[1] if fault.about.new), None) if trial else None
    before, after = ({frozenset(term): spelt(term) for term in f.terms} for f in (old, formula))
    removed = "".join(f" - {text}" for term, text in before.items() if term not in after)
    added = "".join(f" + {text}" for term, text in after.items() if term not in before)
    return list(words), f". ~ .{removed}{added}" + " + 1" * (formula.intercept and not old.intercept)
