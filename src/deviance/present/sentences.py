"""A model and its coefficients in plain sentences, which state associations and claim no causes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import product
from typing import NamedTuple

import numpy as np

from deviance.arrays import Array
from deviance.errors import counted, listed
from deviance.formula.coding import CodedTerm, Coding, Shape
from deviance.formula.syntax import Node
from deviance.model.model import Model
from deviance.present.markup import in_notebook
from deviance.present.text import number, wrapped

MOST_COLUMNS = 8
MOST_SENTENCES = 30
# A step that is natural for a transformed predictor, and its size.
_STEPS = {
    "log": ("each doubling of", np.log(2)),
    "log2": ("each doubling of", 1.0),
    "log10": ("each tenfold rise in", 1.0),
    "scale": ("each further standard deviation of", 1.0),
}
_PARTS = {"zero_inflation": "a structural zero", "hurdle": "a count above zero"}


@dataclass(frozen=True, repr=False)
class Description:
    """Two paragraphs for a paper."""

    methods: str
    results: str

    def __str__(self) -> str:
        return f"{wrapped('Methods. ' + self.methods)}\n\n{wrapped('Results. ' + self.results)}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return in_notebook(
            f"<p><b>Methods.</b> {escape(self.methods)}</p><p><b>Results.</b> {escape(self.results)}</p>"
        )


class Estimates(NamedTuple):
    """Vectors that follow `model.names`, and the name of the interval, such as "95% CI"."""

    centre: Array
    lower: Array
    upper: Array
    interval: str


def model_sentences(model: Model) -> str:
    """The family, the link and the terms of each predictor."""
    family = model.family
    article = "an" if family.link.name[0] in "aeiou" else "a"
    sentences = [
        f"We modelled {outcome(model)} by {family.title} regression with {article} "
        f"{family.link.name.replace('_', ' ')} link, {_terms(model.main)}."
    ]
    offsets = [node.text for node in model.offset_nodes(0)] + ["a given array"] * model.has_array_offset
    if offsets:
        sentences.append(f"The offset was {' + '.join(offsets)}.")
    for predictor, coding in zip(model.predictors, model.codings, strict=True):
        if coding and predictor.source != "formula":
            subject = f"log of {predictor.name}" if predictor.spread else f"log odds of {_PARTS[predictor.source]}"
            sentences.append(f"The {subject} had a model of its own, {_terms(coding)}.")
    sentences += [f"The parameter {name} was fixed at {x:g}." for name, x in family.fixed_parameters.items()]
    return " ".join(sentences)


def outcome(model: Model) -> str:
    family = model.family
    if family.levels:
        return f"{model.response} ({listed(family.levels, 8)})"
    return mean_name(model) if family.has_trials else model.response


def mean_name(model: Model) -> str:
    """What the model's mean is, in words."""
    family = model.family
    if family.levels:
        return f"the chance of each level of {model.response}"
    if family.classes:
        return f"the chance that {model.response} is {family.classes[1]}"
    if family.has_trials:
        return f"the chance of success in {model.response}"
    return f"the expected {'count' if family.discrete and not family.is_rate else 'value'} of {response_name(model)}"


def response_name(model: Model) -> str:
    """Of a censored response, the time."""
    node = model.main.formula.response
    return node.parts[0].text if node and node.kind == "call" and node.value == "Surv" else model.response


def _terms(coding: Coding) -> str:
    names = [
        term.label if len(term.shapes) == 1 else f"the interaction of {listed(shape.name for shape in term.shapes)}"
        for term in coding.terms
    ]
    if not names:
        return "with no predictors"
    return f"with {listed(names, 20)} as {'predictors' if len(names) > 1 else 'the predictor'}" + (
        "" if coding.formula.intercept else " and no intercept"
    )


def effect_sentences(
    model: Model, estimates: Estimates, further: Sequence[str] = (), indicators: Collection[str] = ()
) -> str:
    """What each coefficient says, in the response's own terms where the link allows it.

    `indicators` are the numeric variables that hold only 0 and 1.
    """
    sentences = [
        sentence
        for k, coding in enumerate(model.codings)
        if coding
        for sentence in _Wording(model, k, coding, estimates, indicators).sentences()
    ]
    if len(sentences) > MOST_SENTENCES:
        sentences[MOST_SENTENCES:] = ["The other coefficients are in the table."]
    if model.family.link.is_decreasing and model.main.terms:
        sentences.append(f"Under the {model.family.link.name} link, a higher value means a lower mean.")
    sentences += further
    held = ["the other predictors"] * (len(model.shapes) > 1) + ["the offset"] * _has_offset(model, 0)
    if held and model.shapes:
        sentences.append(f"Each comparison holds {listed(held)} fixed.")
    if model.shapes:
        sentences.append("These are associations; the model alone does not show what causes them.")
    return " ".join(sentences)


def has_plain_effects(model: Model) -> bool:
    """Whether each coefficient of the main formula is a difference or a ratio of means or odds."""
    return model.family.link.effect is not None


def with_interval(centre: float, lower: float, upper: float, interval: str) -> str:
    """With digits enough to tell the three numbers from each other, and from the 1 of a ratio without effect."""
    digits = next((d for d in range(3, 7) if len({number(x, d) for x in (centre, lower, upper, 1.0)}) == 4), 3)
    limits = f" ({interval} {number(lower, digits)} to {number(upper, digits)})" * (not np.isnan(lower + upper))
    return f"{number(centre, digits)}{limits}"


class _Wording:
    """The sentences for one linear predictor."""

    def __init__(self, model: Model, k: int, coding: Coding, estimates: Estimates, indicators: Collection[str]) -> None:
        self.indicators = indicators
        self.model, self.k, self.coding, self.estimates = model, k, coding, estimates
        self.predictor = model.predictors[k]
        self.is_ratio = self.predictor.link.effect in ("ratio", "odds_ratio")
        self.subject = self._subject()
        self.nodes = coding.formula.variables
        self.uses = Counter(column for node in self.nodes.values() for column in node.names())

    def _subject(self) -> str:
        model, predictor, effect = self.model, self.predictor, self.predictor.link.effect
        scale = f"on the {predictor.link.name.replace('_', ' ')} scale,"
        if predictor.spread:
            return f"the parameter {predictor.name}"
        if predictor.source in _PARTS:
            return f"the odds of {_PARTS[predictor.source]}"
        if predictor.constant_in:
            higher = f"a higher level of {model.response}"
            return f"the odds of {higher}" if effect == "odds_ratio" else f"the tendency to {higher}, {scale}"
        if model.family.levels:
            return f"the odds that {model.response} is {predictor.name} rather than {model.family.levels[0]}"
        mean = mean_name(model)
        if model.family.is_modified:
            mean = f"the mean of the count part of {model.response}"
        elif predictor.name != "mean" and (effect != "ratio" or any(model.codings[1:])):
            mean = f"the {predictor.name} of {model.response}"  # the mean is then no fixed multiple of it
        if effect == "ratio" and (exposure := _exposure(model)):
            return f"{mean} per unit of {exposure}"
        if effect == "odds_ratio":
            return mean.replace("chance", "odds", 1) if model.family.has_trials else f"the odds μ/(1 − μ) of {mean}"
        return mean if effect else f"{mean}, {scale}"

    @property
    def _is(self) -> str:
        return "are" if self.subject.startswith("the odds") else "is"

    def sentences(self) -> Iterator[str]:
        if self.coding.has_intercept and not self.coding.terms:
            yield self._level([], 0)
        curves: dict[str, None] = {}
        for term in (term for term in self.coding.terms if not term.shapes[0].is_smooth):
            if bent := [name for name in term.variables if self._is_tangled(name)]:
                curves |= dict.fromkeys(column for name in bent for column in self.nodes[name].names())
            elif term.stop - term.start > MOST_COLUMNS:
                yield f"The {counted(term.stop - term.start, 'coefficient')} of {term.label} are in the table."
            else:
                yield from self._term(term)
        if curves:
            yield (
                f"No single number describes how {self.subject} change{'s' * (self._is == 'is')} with "
                f"{listed(curves)}, which the model lets follow a curve; the plot of effects shows it."
            )

    def _is_tangled(self, name: str) -> bool:
        """Whether a variable is a basis, or cannot change while the others stay fixed, as with x and I(x^2)."""
        shape = self.model.shapes[name]
        return (shape.labels is not None and not shape.is_factor) or any(
            self.uses[column] > 1 for column in self.nodes[name].names()
        )

    def _term(self, term: CodedTerm) -> Iterator[str]:
        # A coefficient compares rows at which the terms that contain its own vanish.
        partners = {
            name: shape
            for other in self.coding.terms
            if set(term.variables) < set(other.variables)
            for name, shape in zip(other.variables, other.shapes, strict=True)
            if name not in term.variables
        }
        if any(map(self._is_tangled, partners)):
            yield f"How {self.subject} differ{'s' * (self._is == 'is')} by {term.label} depends on {listed(partners)}."
            return
        base = [f"{self._called(name)} is {(shape.labels or [0])[0]}" for name, shape in partners.items()]
        choices = [
            shape.labels[skip:] if shape.labels else ("",) for shape, skip in zip(term.shapes, term.skips, strict=True)
        ]
        for j, cell in enumerate(product(*reversed(choices)), term.start):
            changes, settings, step = [], [], 1.0
            for name, shape, skip, level in zip(term.variables, term.shapes, term.skips, cell[::-1], strict=True):
                if name in self.indicators:
                    changes.append(f"where {shape.name} is 1 rather than 0")
                elif not shape.labels:
                    words, size = _step(self.nodes[name], shape, self._slope(j) if len(cell) == 1 else 1.0)
                    changes.append(f"with {words}")
                    step *= size
                elif skip:
                    changes.append(f"where {self._called(name)} is {level} rather than {shape.labels[0]}")
                else:
                    settings.append(f"{self._called(name)} is {level}")
            yield self._change(changes, settings + base, j, step) if changes else self._level(settings, j)

    def _slope(self, j: int) -> float:
        """The size of a coefficient that will be shown as a ratio, which must not round to 1."""
        at = self.model.slices[self.k].start + j
        reach = max(abs(self.estimates.lower[at]), abs(self.estimates.upper[at]))
        return float(reach) if self.is_ratio and 0 < reach < np.inf else 1.0

    def _called(self, name: str) -> str:
        """The x of factor(x)."""
        node = self.nodes[name]
        is_recoded = node.kind == "call" and node.value in ("factor", "C", "relevel") and node.parts[0].kind == "name"
        return str(node.parts[0].value) if is_recoded else self.model.shapes[name].name

    def _name(self, j: int) -> str:
        return str(self.model.names[self.model.slices[self.k].start + j])

    def _numbers(self, j: int) -> Array:
        return np.array([vector[self.model.slices[self.k].start + j] for vector in self.estimates[:3]], dtype=float)

    def _change(self, changes: list[str], settings: list[str], j: int, step: float) -> str:
        values, (first, *others) = self._numbers(j) * step, changes
        among = f"given that {listed(settings)}, " if settings else ""
        if not np.isfinite(values[0]):
            return f"The data give no finite estimate for {self._name(j)}."
        with np.errstate(over="ignore"):
            centre, lower, upper = np.exp(values) if self.is_ratio else values
        amount = with_interval(centre, lower, upper, self.estimates.interval)
        verb = "multiplied by" if self.is_ratio else "changed by"
        if others:
            kind = "ratio" if self.is_ratio else "difference"
            if len(others) > 1:
                return f"The higher interaction {self._name(j)}, a {kind} of {kind}s, is {amount}."
            sentence = f"{among}the {kind} in {self.subject} {first} is itself {verb} {amount} {others[0]}"
        elif self.is_ratio:
            sentence = f"{among}{first}, {self.subject} {self._is} multiplied by {amount}"
        else:
            sentence = f"{among}{first}, {self.subject} differs by {amount}"
        return f"{sentence[0].upper()}{sentence[1:]}."

    def _level(self, settings: list[str], j: int) -> str:
        """A coefficient that is a value of the predictor, and no comparison."""
        values, coding = self._numbers(j), self.coding
        has_offset = _has_offset(self.model, self.k) and "per unit" not in self.subject
        is_alone = len(coding.terms) + coding.has_intercept == 1 and not self.predictor.constant_in
        if not is_alone or has_offset or not np.isfinite(values[0]) or self.predictor.is_scale:
            amount = with_interval(values[0], values[1], values[2], self.estimates.interval)
            return f"The coefficient {self._name(j)} is {amount}."
        centre, lower, upper = np.exp(values) if self.is_ratio else values
        sentence = f"{self.subject} {self._is} {with_interval(centre, lower, upper, self.estimates.interval)}."
        return f"Where {listed(settings)}, {sentence}" if settings else sentence[0].upper() + sentence[1:]


def _step(node: Node, shape: Shape, slope: float) -> tuple[str, float]:
    function = node.value.removeprefix("np.")
    if node.kind == "call" and function in _STEPS and len(node.parts) == 1:
        (inner,), (words, size) = node.parts, _STEPS[function]
        return f"{words} {inner.value if inner.kind == 'name' else inner.text}", size
    units = 10.0 ** max(np.ceil(np.log10(0.02 / slope)), 0)
    return f"each further {'unit' if units == 1 else f'{units:,.0f} units'} of {shape.name}", units


def _has_offset(model: Model, k: int) -> bool:
    return bool(model.offset_nodes(k)) or (k == 0 and model.has_array_offset)


def _exposure(model: Model) -> str | None:
    """The t of an offset log(t)."""
    nodes = model.offset_nodes(0)
    if len(nodes) == 1 and nodes[0].kind == "call" and nodes[0].value in ("log", "np.log") and len(nodes[0].parts) == 1:
        return None if model.has_array_offset else nodes[0].parts[0].text
    return None
