"""A model as equations: its distribution, its link and its linear predictor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from itertools import combinations, product

import numpy as np
import pandas as pd

from deviance.arrays import Array
from deviance.formula.coding import CodedTerm
from deviance.model.groupings import Effects, Groups
from deviance.model.model import Model
from deviance.present.markup import html_table, in_notebook
from deviance.present.notation import Math, joined, name, substituted, value, written
from deviance.present.text import aligned, number

MOST_COLUMNS = 8  # a term with more is one symbol
MOST_TERMS = 40
MOST_SYMBOLS = 60
_LINE = 64  # characters on the right of an equation before it is broken
_LETTERS = {"formula": "β", "dispersion": "δ", "zero_inflation": "ζ", "hurdle": "ζ"}
_GREEK = {"phi": "φ", "dispersion": "φ", "theta": "θ", "alpha": "α", "sigma": "σ"}


@dataclass(frozen=True)
class Line:
    part: str
    left: Math
    right: list[Math]  # it starts with the relation, and may be broken between these

    def rows(self) -> list[Math]:
        rows = [Math()]
        for piece in self.right:
            if rows[-1].text and len(rows[-1].text + piece.text) > _LINE:
                rows.append(Math())
            rows[-1] += piece
        return rows


@dataclass(frozen=True, repr=False)
class Equation:
    """Print it, or take `text`, `latex` (for amsmath) or `mathml`. `symbols` matches each symbol to its row."""

    lines: list[Line]
    symbols: pd.DataFrame
    notes: list[str]

    def _rows(self) -> Iterator[tuple[str, Math, Math]]:
        """Each part is named once, and each left side once."""
        last = ""
        for line in self.lines:
            for i, row in enumerate(line.rows()):
                yield line.part * (line.part != last), Math() if i else line.left, row
                last = line.part

    @property
    def text(self) -> str:
        rows = list(self._rows())
        width = max(len(left.text) for _, left, _ in rows)
        return "\n".join(
            f"{part:18}{left.text:>{width}}{'' if left.text else '  '}{right.text}" for part, left, right in rows
        )

    @property
    def latex(self) -> str:
        rows = [
            f"{left.latex} &{right.latex}" if left.text else rf"&\quad {{}}{right.latex}"
            for _, left, right in self._rows()
        ]
        # The braces keep a row that starts with [ from being read as an argument of the line break.
        return "\\begin{aligned}\n{}" + " \\\\\n{}".join(rows) + "\n\\end{aligned}"

    @property
    def mathml(self) -> str:
        """An HTML table of MathML, which browsers draw without a script."""

        def cell(math: Math, style: str) -> str:
            return f'<td style="border:0;padding:.2em 0;white-space:nowrap;{style}"><math>{math.mathml}</math></td>'

        rows = (
            f'<tr style="background:none"><td style="border:0;text-align:left;padding:.2em 1.5em .2em 0;color:#666">'
            f"{escape(part)}</td>{cell(left, 'text-align:right')}"
            f"{cell(right, 'text-align:left' + ('' if left.text else ';padding-left:1.2em'))}</tr>"
            for part, left, right in self._rows()
        )
        return f'<table class="equation">{"".join(rows)}</table>'

    def key(self) -> list[list[str]]:
        """The table of symbols as text, under its heading."""
        rows = [
            [symbol, *(cell if isinstance(cell, str) else number(cell) for cell in cells)]
            for symbol, *cells in self.symbols.head(MOST_SYMBOLS).itertuples()
        ]
        if (more := len(self.symbols) - len(rows)) > 0:
            rows.append([f"... {more:,} more", *[""] * self.symbols.shape[1]])
        return [["symbol", *self.symbols.columns], *rows]

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.text, "\n".join(self.notes), "\n".join(aligned(self.key()))]))

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return in_notebook(self.mathml + notes + html_table(self.key()))


def equation_of(
    model: Model,
    estimates: Array | None = None,
    *,
    parameters: Mapping[str, float] | None = None,
    numeric: bool = False,
    priors: Mapping[str, str] | None = None,
    is_weighted: bool = False,
    components: Mapping[str, float] | None = None,
) -> Equation:
    """`estimates` follow `model.names`, and replace the symbols if `numeric`.

    `parameters` are the family's, on their own scale. `priors` map a name, or any other words, to a distribution.
    `components` are those of the random effects, in the order of their terms.
    """
    parameters = {**model.family.fixed_parameters, **(parameters or {})}
    symbols = _symbols(model)
    values = estimates if numeric else None
    lines = [*_distribution(model), *_links(model), *_predictors(model, symbols, values)]
    lines += _effect_distributions(model)
    variances = dict(zip(components or (), _component_symbols(model), strict=True))
    for key, x in (components or {}).items() if numeric else ():
        lines.append(Line("Parameters", variances[key], [written(" = ") + value(x)]))
    for parameter, x in parameters.items():
        if numeric or parameter in model.family.fixed_parameters:
            lines.append(Line("Parameters", _parameter(parameter), [written(" = ") + value(x)]))
    known = dict(zip(model.names, symbols, strict=True))
    for key, prior in (priors or {}).items():
        is_coefficient = key in known and model.is_coefficient[model.names.index(key)]
        lines.append(Line("Priors", known[key] if is_coefficient else name(key), [written(f" ~ {prior}")]))

    shown = np.flatnonzero(model.is_coefficient)
    table = pd.DataFrame(
        {"name": [*(model.names[j] for j in shown), *variances, *parameters]},
        pd.Index(
            [
                *(symbols[j].text for j in shown),
                *(s.text for s in variances.values()),
                *(_parameter(p).text for p in parameters),
            ],
            name="symbol",
        ),
    )
    if estimates is not None:
        table["estimate"] = [*estimates[shown], *(components or {}).values(), *parameters.values()]
    return Equation(lines, table, list(_notes(model, is_weighted)))


def _parameter(parameter: str) -> Math:
    return written(_GREEK.get(parameter, parameter))


def _symbols(model: Model) -> list[Math]:
    symbols = []
    for k, (predictor, coding) in enumerate(zip(model.predictors, model.codings, strict=True)):
        if coding is None:
            symbols.append(_parameter(predictor.name) if predictor.spread else written("τ").sub(k))
            continue
        letter, first = written(_LETTERS[predictor.source]), int(not coding.has_intercept)
        level = f"{k + 1}," if _has_one_for_each_level(model) else ""
        symbols += [letter.sub(f"{level}{j + first}") for j in range(coding.width)]
    return symbols


def _has_one_for_each_level(model: Model) -> bool:
    return bool(model.predictors[0].prefix)


def _distribution(model: Model) -> Iterator[Line]:
    family, y = model.family, written("Y")
    notation = family.notation.replace("theta", "θ").replace("alpha", "α")
    if family.levels:
        chances = written("p").sub(1) + ", …, " + written("p").sub(len(family.levels))
        yield Line("Distribution", y, [written(" ~ Categorical(") + chances + ")"])
    elif notation.startswith("mean μ, variance "):
        yield Line("Moments", written("E(Y)"), [written(" = μ")])
        yield Line("Moments", written("Var(Y)"), [written(" = " + notation.removeprefix("mean μ, variance "))])
    else:
        yield Line(
            "Distribution", y, [written(" ~ " + (notation.replace("(n,", "(1,") if family.classes else notation))]
        )


def _eta(model: Model, k: int) -> Math:
    return written("η").sub(k + 1) if sum(coding is not None for coding in model.codings) > 1 else written("η")


def _links(model: Model) -> Iterator[Line]:
    levels = model.family.levels or ()
    for k, predictor in enumerate(model.predictors):
        if model.codings[k] is None:
            continue
        right = _eta(model, k)
        if predictor.constant_in:
            left = substituted(predictor.link.equation, "μ", written("P(Y ≤ j)"))
            right = written("τ").sub("j") + " − " + right
        elif _has_one_for_each_level(model):
            left = written("log(P(Y = ") + name(predictor.name) + ") / P(Y = " + name(levels[0]) + "))"
        else:
            symbol = written("μ") if k == 0 else _parameter(predictor.name) if predictor.spread else written("π")
            left = substituted(predictor.link.equation, "μ", symbol)
        yield Line("Link", left, [written(" = ") + right])


def _predictors(model: Model, symbols: list[Math], values: Array | None) -> Iterator[Line]:
    for k, (coding, at) in enumerate(zip(model.codings, model.slices, strict=True)):
        if coding is None:
            if values is not None and model.is_coefficient[at.start]:
                yield Line("Thresholds", symbols[at.start], [written(" = ") + value(values[at.start])])
            continue

        def summand(j: int, column: Math | None, start: int = at.start) -> tuple[bool, Math]:
            x = None if values is None else values[start + j]
            size = symbols[start + j] if x is None else value(abs(x))
            return x is not None and bool(x < 0), size if column is None else size + "·" + column

        summands = [summand(0, None)] if coding.has_intercept else []
        for term in coding.terms[:MOST_TERMS]:
            if term.stop - term.start > MOST_COLUMNS or term.shapes[0].is_smooth:
                summands.append((False, written(_LETTERS[model.predictors[k].source]).sub(name(term.label))))
            else:
                summands += [summand(j, column) for j, column in enumerate(_columns(term), term.start)]
        extras = [written("…")] * (len(coding.terms) > MOST_TERMS) + [name(n.text) for n in model.offset_nodes(k)]
        extras += [name("offset")] * (k == 0 and model.has_array_offset)
        extras = [*_random_summands(model, k), *extras]
        (is_negative, first), *rest = summands + [(False, extra) for extra in extras] or [(False, written("0"))]
        pieces = [written(" − " if minus else " + ") + piece for minus, piece in rest]
        yield Line("Linear predictor", _eta(model, k), [written(" = ") + "−" * is_negative + first, *pieces])


def _numbered_effects(model: Model) -> Iterator[tuple[Groups, Effects, range]]:
    """Each random term, with the numbers of its effects."""
    start = 1
    for groups in model.groups:
        for effects in groups.terms:
            yield groups, effects, range(start, start := start + len(effects.positions))


def _random_summands(model: Model, k: int) -> Iterator[Math]:
    for groups, effects, numbers in _numbered_effects(model):
        columns = [None] * effects.coding.has_intercept + [c for term in effects.coding.terms for c in _columns(term)]
        for j, at in zip(numbers, effects.positions, strict=True) if effects.predictor == k else ():
            effect = written("b").sub(j) + "(" + name(groups.name) + ")"
            yield effect if (column := columns[at]) is None else effect + "·" + column


def _effect_distributions(model: Model) -> Iterator[Line]:
    for _, _, numbers in _numbered_effects(model):
        for j in numbers:
            yield Line("Random effects", written("b").sub(j), [written(" ~ Normal(0, sd ") + written("σ").sub(j) + ")"])
        for j, k in combinations(numbers, 2):
            left = written("cor(") + written("b").sub(j) + ", " + written("b").sub(k) + ")"
            yield Line("Random effects", left, [written(" = ") + written("ρ").sub(f"{j},{k}")])


def _component_symbols(model: Model) -> Iterator[Math]:
    for _, _, numbers in _numbered_effects(model):
        yield from (written("σ").sub(j) for j in numbers)
        yield from (written("ρ").sub(f"{j},{k}") for j, k in combinations(numbers, 2))


def _columns(term: CodedTerm) -> Iterator[Math]:
    """In the order of the coefficients."""
    pieces = [
        [name(shape.name)]
        if shape.labels is None
        else [
            written("[") + name(shape.name) + " = " + name(level) + "]"
            if shape.is_factor
            else name(f"{shape.name}[{level}]")
            for level in shape.labels[skip:]
        ]
        for shape, skip in zip(term.shapes, term.skips, strict=True)
    ]
    return (joined("·", reversed(cell)) for cell in product(*reversed(pieces)))


def _notes(model: Model, is_weighted: bool) -> Iterator[str]:
    family, response = model.family, name(model.response).text
    if family.levels:
        yield f"Y is {response}, with the levels {name(', '.join(family.levels)).text}."
    elif family.classes:
        yield f"Y is 1 where {response} is {name(family.classes[1]).text}, and otherwise 0."
    elif family.has_trials:
        yield f"Y is the {'number' if family.has_likelihood else 'share'} of successes among n trials, from {response}."
    else:
        yield f"Y is {response}."
    terms = [term for coding in model.codings if coding for term in coding.terms]
    if any(shape.is_factor for shape in model.shapes.values()):
        yield "A bracket is 1 where its condition holds, and otherwise 0."
    if any(term.stop - term.start > MOST_COLUMNS or term.shapes[0].is_smooth for term in terms):
        yield "A symbol that carries a term's name stands for that term's part of the sum."
    if model.groups:
        yield "Each b has a value for each level of the grouping in its brackets, and levels are independent."
    if is_weighted and not family.has_trials:
        yield "Each row has a prior weight w" + (", and its dispersion is φ / w." if family.dispersion is None else ".")
