"""The algebra of terms: `a * b` is `a + b + a:b`, and so on, in R's order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

from propcache.api import cached_property

from deviance.formula.syntax import Node, column_node, parse_expression, parse_formula

MAX_TERMS = 10_000

# The variables of a term, by their text, in the order in which they first appear in the formula.
Term: TypeAlias = tuple[str, ...]
_Terms: TypeAlias = list[frozenset[str]]

_SMOOTHS = ("s", "te", "ti", "t2", "lo")


def spelt(term: Term) -> str:
    """As it must be written among other terms: a comparison such as `x > 1` needs its brackets back."""
    return ":".join(f"({name})" if _is_loose(name) else name for name in term)


def _is_loose(text: str) -> bool:
    if text.isidentifier():
        return False
    node = parse_expression(text)
    return node.kind == "unary" or (node.kind == "chain" and node.words[0] != ":")


@dataclass(frozen=True)
class Formula:
    response: Node | None
    terms: tuple[Term, ...]
    variables: dict[str, Node]
    intercept: bool
    offsets: tuple[Node, ...]
    cautions: tuple[str, ...] = ()  # where R's reading is unlikely to be what was meant

    def __hash__(self) -> int:
        return hash(self.terms)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """All that the right side evaluates."""
        return (*self.variables.values(), *self.offsets)

    @cached_property
    def shown_names(self) -> dict[str, str]:
        """What each variable is called among the coefficients, by its text."""
        return {
            text: node.value if node.kind == "name" and node.value != "Intercept" else text
            for text, node in self.variables.items()
        }

    @property
    def right_side(self) -> str:
        pieces = [spelt(term) for term in self.terms] + [f"offset({node.text})" for node in self.offsets]
        return " + ".join(pieces or ["1"]) if self.intercept else " + ".join(["0", *pieces])

    def __str__(self) -> str:
        return f"{self.response.text} ~ {self.right_side}" if self.response else f"~ {self.right_side}"

    def with_terms(self, terms: Iterable[Term]) -> Formula:
        kept = tuple(terms)
        used = {name for term in kept for name in term}
        return replace(
            self, terms=kept, variables={name: node for name, node in self.variables.items() if name in used}
        )


def read_formula(text: str, columns: Sequence[str] = ()) -> Formula:
    """Expand a formula. A `.` stands for those `columns` that are not part of the response."""
    _, right = parse_formula(text)
    return _expand(text, tuple(columns) if _has_dot(right) else ())


@lru_cache(maxsize=512)
def _has_dot(node: Node) -> bool:
    return any(_is_dot(part) for part in node.walk())


def _is_dot(node: Node) -> bool:
    return node.kind == "constant" and node.value == "."


@lru_cache(maxsize=512)
def _expand(text: str, columns: tuple[str, ...]) -> Formula:
    response, right = parse_formula(text)
    taken = response.names() if response else []
    algebra = _Algebra([name for name in columns if name not in taken])
    found = algebra.terms(right)
    rank = {name: at for at, name in enumerate(algebra.variables)}
    terms = [tuple(sorted(term, key=rank.__getitem__)) for term in sorted(found, key=len)]
    if response and (response.text,) in terms:
        raise algebra.variables[response.text].error("The response cannot be a predictor of itself.")
    offsets = tuple(algebra.offsets.values())
    return Formula(response, (), algebra.variables, algebra.intercept, offsets, tuple(algebra.cautions)).with_terms(
        terms
    )


def updated_formula(old: Formula, text: str) -> str:
    """Put the sides of the old formula in place of the dots of `. ~ . + x`, and simplify."""
    left, right = parse_formula(text)
    response = old.response.text if old.response else ""
    if left and left.kind in ("chain", "unary") and old.response and old.response.kind in ("chain", "unary"):
        response = f"({response})"

    def filled(side: Node, filling: str) -> str:
        pieces, at = [], side.start
        for dot in filter(_is_dot, side.walk()):
            pieces += [text[at : dot.start], filling]
            at = dot.end
        return "".join(pieces) + text[at : side.end]

    return str(read_formula(f"{filled(left, response) if left else response} ~ {filled(right, f'({old.right_side})')}"))


class _Algebra:
    def __init__(self, dot: list[str]) -> None:
        self.dot = dot
        self.variables: dict[str, Node] = {}
        self.offsets: dict[str, Node] = {}
        self.cautions: list[str] = []
        self.intercept = True
        self.adding = True  # false inside what is being removed, where 1 and 0 swap their meanings

    def terms(self, node: Node) -> _Terms:
        match node.kind:
            case "group":
                return self.terms(node.parts[0])
            case "number" if float(node.value) in (0, 1):
                self.intercept = bool(float(node.value)) == self.adding
                return []
            case "unary" if node.value == "+":
                return self.terms(node.parts[0])
            case "unary" if node.value == "-":
                return self.without([], node.parts[0])
            case "constant" if node.value == ".":
                return self.limited(node, (self.variable(column_node(name, node)) for name in self.dot))
            case "number" | "constant":
                raise node.error(
                    "Only 0 and 1 can stand alone in a formula. Write arithmetic inside I(), as in I(2 * x)."
                )
            case "string":
                raise node.error("Put a column's name in `backticks`, not in quotation marks.")
            case "call" if node.value == "offset":
                return self.offset(node)
            case "call" if node.value in _SMOOTHS:
                raise node.error("Smooth terms are not offered. Use a spline of fixed size, such as ns(x, df = 4).")
            case "chain" if "|" in node.words:
                raise node.error(
                    "Random effects such as (1 | g) are not offered: for grouped rows use cluster='g', or g as a "
                    "factor. The zero part of a count model goes in zero_inflation= or hurdle=."
                )
            case "chain" if node.words[0] in ("+", "-"):
                return self.sum(node)
            case "chain" if set(node.words) <= {"*", "/", ":", "^", "%in%"}:
                return self.product(node)
        return [self.variable(node)]

    def variable(self, node: Node) -> frozenset[str]:
        self.variables.setdefault(node.text, node)
        return frozenset([node.text])

    def offset(self, node: Node) -> _Terms:
        if len(node.parts) != 1:
            raise node.error("offset() takes one expression, as in offset(log(exposure)).")
        if self.adding:
            self.offsets[node.text] = node.parts[0]
        else:
            self.offsets.pop(node.text, None)
        return []

    def sum(self, node: Node) -> _Terms:
        found = list(self.terms(node.parts[0]))
        for operator, part in zip(node.words, node.parts[1:], strict=True):
            if operator == "+":
                found += self.terms(part)
            else:
                found = self.without(found, part)
            if len(found) > 2 * MAX_TERMS:
                found = self.limited(node, found)
        return self.limited(node, found)

    def without(self, terms: _Terms, node: Node) -> _Terms:
        self.adding = not self.adding
        removed = set(self.terms(node))
        self.adding = not self.adding
        return [term for term in terms if term not in removed]

    def product(self, node: Node) -> _Terms:
        for part in node.parts:
            if part.kind == "call" and part.value == "offset":
                raise part.error("An offset cannot be part of an interaction. Add it with +.")
        left = self.terms(node.parts[0])
        for operator, part in zip(node.words, node.parts[1:], strict=True):
            if operator == "^":
                left = self.power(node, left, part)
                continue
            right = self.terms(part)
            match operator:
                case ":":
                    left = self.crossed(node, left, right)
                case "*":
                    left = self.limited(node, left + right + self.crossed(node, left, right))
                case "/":
                    left = self.limited(node, left + self.crossed(node, [frozenset().union(*left)], right))
                case _:
                    left = self.crossed(node, left, [frozenset().union(*right)])
        return left

    def power(self, node: Node, base: _Terms, exponent: Node) -> _Terms:
        if exponent.kind != "number" or not float(exponent.value).is_integer() or float(exponent.value) < 1:
            raise exponent.error("Here ^ sets the order of interactions, a whole number. For a power write I(x^0.5).")
        if len(base) == 1 and float(exponent.value) > 1:
            term, power = node.parts[0].text, f"{node.parts[0].text}^{exponent.text}"
            self.cautions.append(f"As in R, {power} means just {term} in a formula. For the power, write I({power}).")
        terms = base
        for _ in range(min(int(float(exponent.value)), len(base)) - 1):
            terms = self.crossed(node, base, terms)
        return terms

    def crossed(self, node: Node, left: _Terms, right: _Terms) -> _Terms:
        return self.limited(node, (a | b for a in left for b in right))

    def limited(self, node: Node, terms: Iterable[frozenset[str]]) -> _Terms:
        """The distinct terms, refused as soon as there are too many."""
        distinct: dict[frozenset[str], None] = {}
        for tried, term in enumerate(terms):
            distinct[term] = None
            if len(distinct) > MAX_TERMS or tried > 50 * MAX_TERMS:
                raise node.error(f"This expands to more than {MAX_TERMS:,} terms, which is the limit.")
        return list(distinct)
