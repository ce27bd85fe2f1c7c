"""The algebra of terms: `a * b` is `a + b + a:b`, and so on, in R's order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

from propcache.api import cached_property

from deviance.formula.syntax import Node, column_node, parse_expression, parse_formula

MAX_TERMS = 10_000

# The variables of a term, by their text, in the order in which they first appear in the formula.
Term: TypeAlias = tuple[str, ...]
_Terms: TypeAlias = list[frozenset[str]]


def spelt(term: Term) -> str:
    """As it must be written among other terms: a comparison such as `x > 1` needs its brackets back."""
    return ":".join(f"({name})" if _is_loose(name) else name for name in term)


def _is_loose(text: str) -> bool:
    if text.isidentifier():
        return False
    node = parse_expression(text)
    return node.kind == "unary" or (node.kind == "chain" and node.words[0] != ":")


@dataclass(frozen=True)
class RandomTerm:
    """`(effects | a:b)`, where `groups` has a and b. With `||`, the effects are not correlated."""

    effects: Formula
    groups: tuple[Node, ...]
    is_correlated: bool = True

    @property
    def grouping(self) -> str:
        return spelt(tuple(node.text for node in self.groups))

    def __str__(self) -> str:
        lead = "1 + " if self.effects.intercept and self.effects.terms else ""
        return f"({lead}{self.effects.right_side} {'|' if self.is_correlated else '||'} {self.grouping})"


@dataclass(frozen=True)
class Formula:
    response: Node | None
    terms: tuple[Term, ...]
    variables: dict[str, Node]
    intercept: bool
    offsets: tuple[Node, ...]
    cautions: tuple[str, ...] = ()  # where R's reading is unlikely to be what was meant
    random: tuple[RandomTerm, ...] = ()

    def __hash__(self) -> int:
        return hash(self.terms)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """All that the right side evaluates, but for the groups of its random effects."""
        return (*self.variables.values(), *self.offsets, *(node for t in self.random for node in t.effects.nodes))

    @property
    def groups(self) -> list[Node]:
        return [node for term in self.random for node in term.groups]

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
        pieces += map(str, self.random)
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
    taken += [name for node in right.walk() if _is_random(node) for name in node.parts[0].parts[-1].names()]
    formula = _Algebra([name for name in columns if name not in taken]).formula(right)
    if response and (response.text,) in formula.terms:
        raise formula.variables[response.text].error("The response cannot be a predictor of itself.")
    return replace(formula, response=response)


def _is_random(node: Node) -> bool:
    return node.kind == "group" and node.parts[0].kind == "chain" and "|" in node.parts[0].words


def _summands(node: Node) -> Iterator[Node]:
    yield node
    if node.kind == "group" or (node.kind == "chain" and node.words[0] in "+-"):
        for part in node.parts:
            yield from _summands(part)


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
        self.random: dict[str, RandomTerm] = {}
        self.cautions: list[str] = []
        self.intercept = True
        self.adding = True  # false inside what is being removed, where 1 and 0 swap their meanings

    def formula(self, node: Node) -> Formula:
        found = self.terms(node)
        rank = {name: at for at, name in enumerate(self.variables)}
        terms = [tuple(sorted(term, key=rank.__getitem__)) for term in sorted(found, key=len)]
        rest = tuple(self.offsets.values()), tuple(self.cautions), tuple(self.random.values())
        return Formula(None, (), self.variables, self.intercept, *rest).with_terms(terms)

    def terms(self, node: Node) -> _Terms:
        match node.kind:
            case "group" if _is_random(node):
                return self.random_terms(node.parts[0])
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
            case "chain" if "|" in node.words:
                raise node.error(
                    "A random effect needs its brackets, as in y ~ x + (1 | g). The zero part of a count model goes "
                    "in zero_inflation= or hurdle=."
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

    def random_terms(self, node: Node) -> _Terms:
        """One for each term on the right of the bar, so that a/b gives a and a:b."""
        if len(node.parts) > 2:
            raise node.error("A random effect has one bar, as in (1 + x | g).")
        effects, groups = (_Algebra([]).formula(side) for side in node.parts)
        if effects.random or effects.offsets or groups.random or groups.offsets or _has_dot(node):
            raise node.error("A random effect cannot hold another, an offset or a dot.")
        if not (effects.terms or effects.intercept):
            raise node.parts[0].error("This random effect has nothing that varies. Write (1 | g) or (0 + x | g).")
        if not groups.terms:
            raise node.parts[1].error("The column that groups the rows goes after the bar, as in (1 | subject).")
        self.cautions += effects.cautions
        is_correlated = "||" not in node.source[node.parts[0].end : node.parts[1].start]
        for names in groups.terms:
            term = RandomTerm(effects, tuple(groups.variables[name] for name in names), is_correlated)
            if self.adding:
                self.random[str(term)] = term
            elif self.random.pop(str(term), None) is None:
                raise node.error(f"The formula has no {term} to remove.")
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
            if inner := next(filter(_is_random, _summands(part)), None):
                raise inner.error("A random effect cannot be part of an interaction. Add it with +.")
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
