"""The mean's structure: a missing curve or interaction, the link, and the slope of the offset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from deviance.arrays import Array, Integers, per_row
from deviance.diagnostics.added import Candidate, Gain, Linearized, least_pvalue
from deviance.diagnostics.evidence import Effect, Evidence
from deviance.diagnostics.verdicts import ALPHA, Check, update
from deviance.errors import DataError, listed
from deviance.families.links import UNIT
from deviance.formula.terms import Formula, read_formula
from deviance.formula.transforms import LEARNING, Memory

NAME, TEST = "mean_structure", "score tests of added terms"
MOST_INTERACTING = 12
MOST_REPAIRS = 3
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


_LINK = Omission("the link")


def check_mean(evidence: Evidence, clusters: Integers | None = None) -> Check:
    gains, faults = _examined(evidence, clusters)
    if not gains:
        return Check(NAME, "not checked", "The model leaves no curve, interaction or link to test.")
    if not faults:
        finding = "No sign of a missing curve or interaction, or of a wrong link."
        if least_pvalue(gains) < ALPHA:
            finding = "The departures from the fitted means are too small to matter."
        return Check(NAME, "pass", finding, pvalue=least_pvalue(gains), test=TEST)

    worst = faults[0]
    size = worst.statistic / evidence.nobs
    term = next((fault for fault in faults if fault.about is not _LINK), None)
    link, clears = _better_link(evidence, term)
    if link and (clears or not term):
        finding = f"The {link} link fits better than the {evidence.family.link.name} link."
        advice, remedy = "Change the link.", update(link=link)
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
    gains = linearized.gains(candidates + list(_link_candidate(evidence) if len(ks) == 1 else ()))
    products = evidence.block.products(evidence.fitted.estimate.beta)
    explained = 0.0
    for k in ks:
        weights, eta = evidence.counts * linearized.information[k, k], per_row(products[k], evidence.n)
        explained += weights @ (eta - weights @ eta / weights.sum()) ** 2

    def matters(gain: Gain[Omission]) -> bool:
        share = gain.statistic / evidence.nobs
        return share > 0.02 or (share > 0.001 and gain.raw > 0.01 * explained)

    return gains, [gain for gain in gains if gain.pvalue < ALPHA and matters(gain)]


def _omissions(evidence: Evidence) -> Iterator[tuple[Omission, Array]]:
    model, effects = evidence.model, evidence.effects
    seen: Counter[str] = Counter()
    for effect in effects:
        if not any(seen[name] for name in effect.node.names()):  # x, but not I(x^2) after it
            yield from _curves(evidence, effect)
        seen.update(effect.node.names())
    present = {frozenset(term) for term in model.main.formula.terms}
    strongest = sorted(effects, key=lambda effect: -effect.contribution.std())[:MOST_INTERACTING]
    for a, b in combinations(sorted(strongest, key=lambda effect: effect.term.start), 2):
        if frozenset((a.node.text, b.node.text)) not in present and not set(a.node.names()) & set(b.node.names()):
            columns = (a.few_columns[:, :, None] * b.few_columns[:, None, :]).reshape(evidence.n, -1)
            yield Omission(f"an interaction of {a.name} with {b.name}", f"{a.node.text}:{b.node.text}"), columns
    if np.ndim(offset := evidence.block.offsets[0]) and np.ptp(offset) > 0:
        nodes = () if model.has_array_offset else model.offset_nodes(0)
        text = " + ".join(node.text for node in nodes)
        term = text if not nodes or (len(nodes) == 1 and nodes[0].kind in ("name", "call")) else f"I({text})"
        yield Omission(f"a slope other than 1 for the offset {text}".strip(), term), offset[:, None] - offset.mean()


def _curves(evidence: Evidence, effect: Effect) -> Iterator[tuple[Omission, Array]]:
    node, width = effect.node, effect.columns.shape[1]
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
        try:
            basis = LEARNING["ns"](Memory({}, "", evidence.block.frequencies), x, df).values
        except DataError:  # too many ties for the knots
            return
        yield Omission(words, f"ns({inner.text}, df = {df})", node.text), basis


def _link_candidate(evidence: Evidence) -> Iterator[Candidate[Omission]]:
    """Pregibon's test: under a wrong link, powers of the predictor have an effect."""
    linear = [per_row(eta, evidence.n) for eta in evidence.block.linear(evidence.fitted.estimate.beta)]
    thresholds = evidence.model.predictors[0].constant_in
    arguments = {k: linear[k] - linear[0] for k in thresholds} or {0: linear[0] - evidence.mean(linear[0])}
    if np.ptp(linear[0]) > 1e-9 * np.abs(linear[0]).max():
        yield Candidate(_LINK, {k: np.column_stack([t * t, t * t * t]) for k, t in arguments.items()}, is_shared=True)


def _better_link(evidence: Evidence, term: Gain[Omission] | None) -> tuple[str | None, bool]:
    """The link that fits best, if that gains about as much as the best term; and whether it leaves no fault."""
    family = evidence.family
    if evidence.block.offsets[0] is not None or evidence.model.predictors[0].prefix:  # an offset is tied to its link
        return None, False
    links = _LINKS[family.means == UNIT or bool(family.levels)]
    trials = {link: evidence.trial(link=link) for link in links if link != family.link.name}
    base = evidence.baseline
    gains = {
        link: 2 * (trial.fitted.estimate.value - base.fitted.estimate.value) / base.fitted.cases.nobs
        for link, trial in trials.items()
        if trial and not trial.fitted.estimate.rows_on_edge
    }
    best = max(gains, key=gains.__getitem__, default="")
    if not best or gains[best] <= (0.8 * term.raw / evidence.nobs if term else 0):
        return None, False
    return best, not _examined(trials[best] or evidence)[1]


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
    before, after = ({frozenset(term): ":".join(term) for term in f.terms} for f in (old, formula))
    removed = "".join(f" - {text}" for term, text in before.items() if term not in after)
    added = "".join(f" + {text}" for term, text in after.items() if term not in before)
    return list(words), f". ~ .{removed}{added}"
