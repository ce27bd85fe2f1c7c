"""Text becomes a tree, by Pratt's method and with R's precedence. Nothing here runs code."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from deviance.errors import FormulaError

MAX_LENGTH = 200_000
MAX_DEPTH = 60

Kind = Literal["name", "number", "string", "constant", "call", "unary", "chain", "group"]


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """A piece of a formula.

    A `chain` is a run of operators of one precedence, such as `a + b - c`; keeping it flat lets a
    formula have thousands of terms. `words` holds a chain's operators, or a call's argument names
    ("" where there is none). `text` is the piece in a standard spelling, which names coefficients.
    """

    kind: Kind
    value: str
    text: str
    source: str
    start: int
    end: int
    parts: tuple[Node, ...] = ()
    words: tuple[str, ...] = ()

    def error(self, message: str) -> FormulaError:
        return located(message, self.source, self.start, self.end)

    @property
    def function(self) -> str:
        """The name that a call calls, without NumPy's prefix; empty for other pieces."""
        return self.value.removeprefix("np.").removeprefix("numpy.") if self.kind == "call" else ""

    def walk(self) -> Iterator[Node]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def names(self) -> list[str]:
        """The columns that this piece reads."""
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))


def located(message: str, source: str, start: int, end: int) -> FormulaError:
    """An error with a caret under the place."""
    left, right = max(0, start - 50), min(len(source), start + 70)
    lead = "..." if left else ""
    line = lead + re.sub(r"\s", " ", source[left:right]) + ("..." if right < len(source) else "")
    caret = " " * (len(lead) + start - left) + "^" * max(1, min(end, right) - start)
    return FormulaError(f"{message}\n    {line}\n    {caret}")


_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?:(?:splines|stats|survival|base)::)?(?P<name>{_NAME})
    |`(?P<quoted>(?:[^`\\]|\\.)+)`
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<operator>%in%|%%|%/%|\*\*|[<>=!]=|&&?|\|\|?|[-+*/^:~<>!(),=])""",
    re.VERBOSE | re.DOTALL,
)
_SPACE = re.compile(r"\s*")
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}
CONSTANTS = {"TRUE": "TRUE", "True": "TRUE", "FALSE": "FALSE", "False": "FALSE", "NA": "NA", "Inf": "Inf"}
_PRECEDENCE = {
    operator: rank
    for rank, operators in enumerate(
        ["|", "&", "!", "< > <= >= == !=", "+ -", "* /", "%in% %% %/%", ":", "sign", "^"], 1
    )
    for operator in operators.split()
}
_UNSPACED = {"^", ":", "/"}
_HINTS = {
    "`": "This backtick is never closed.",
    '"': "This quotation mark is never closed.",
    "'": "This quotation mark is never closed.",
    "$": "Name a column by itself, as in y ~ x: the table is given separately.",
    "[": "A formula cannot index. Select rows before the fit, and put an unusual name in `backticks`.",
}


class _Token(NamedTuple):
    kind: str
    value: str
    start: int
    end: int


def _tokens(source: str) -> Iterator[_Token]:
    at = 0
    while (at := _SPACE.match(source, at).end()) < len(source):  # type: ignore[union-attr]
        if not (found := _TOKEN.match(source, at)):
            default = f"{source[at]!r} has no meaning in a formula. Put a name that holds it in `backticks`."
            raise located(_HINTS.get(source[at], default), source, at, at + 1)
        kind = found.lastgroup or ""
        value = found[kind]
        if kind in ("string", "quoted"):
            value = re.sub(r"\\(.)", r"\1", value[1:-1] if kind == "string" else value, flags=re.DOTALL)
        yield _Token(kind, _SYNONYMS.get(value, value) if kind == "operator" else value, at, found.end())
        at = found.end()
    yield _Token("end", "", len(source), len(source))


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    if re.fullmatch(_NAME, name) and name not in CONSTANTS and name not in (".", "Intercept"):
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def column_node(name: str, place: Node) -> Node:
    """A column that stands where `place` does, as when `.` is spelt out."""
    return Node("name", name, quoted(name), place.source, place.start, place.end)


class _Parser:
    def __init__(self, source: object) -> None:
        if not isinstance(source, str):
            raise FormulaError(f'A formula is text, such as "y ~ x", not {type(source).__name__}.')
        if len(source) > MAX_LENGTH:
            raise FormulaError(f"The formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}.")
        self.source = source
        self.tokens = list(_tokens(source))
        self.at = 0
        self.depth = 0

    @property
    def token(self) -> _Token:
        return self.tokens[self.at]

    def advance(self) -> _Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def sees(self, operator: str, ahead: int = 0) -> bool:
        return self.tokens[self.at + ahead][:2] == ("operator", operator)

    def fail(self, message: str, token: _Token | None = None) -> FormulaError:
        token = token or self.token
        return located(message, self.source, token.start, token.end)

    def node(
        self, kind: Kind, value: str, text: str, start: int, parts: tuple[Node, ...] = (), words: tuple[str, ...] = ()
    ) -> Node:
        return Node(kind, value, text, self.source, start, self.tokens[self.at - 1].end, parts, words)

    def rank(self) -> int:
        """How tightly the next token binds as an operator between two values."""
        is_infix = self.token.kind == "operator" and self.token.value != "!"
        return _PRECEDENCE.get(self.token.value, 0) if is_infix else 0

    def expression(self, tighter_than: int = 0) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.fail(f"The formula is nested more than {MAX_DEPTH} deep.")
        left = self.operand()
        while (rank := self.rank()) > tighter_than:
            parts, operators = [left], []
            while self.rank() == rank:
                operators.append(self.advance().value)
                parts.append(self.expression(rank - (operators[-1] == "^")))  # a power groups to the right
            rest = (
                f"{word}{part.text}" if word in _UNSPACED else f" {word} {part.text}"
                for word, part in zip(operators, parts[1:], strict=True)
            )
            left = self.node("chain", "", left.text + "".join(rest), left.start, tuple(parts), tuple(operators))
        self.depth -= 1
        return left

    def operand(self) -> Node:
        token = self.advance()
        kind, value, start, _ = token
        if kind == "number":
            return self.node("number", value.rstrip("L"), value.rstrip("L"), start)
        if kind == "string":
            return self.node("string", value, json.dumps(value, ensure_ascii=False), start)
        if kind == "quoted":
            return self.node("name", value, quoted(value), start)
        if kind == "name":
            if self.sees("("):
                return self.call(token)
            if value in CONSTANTS:
                return self.node("constant", CONSTANTS[value], CONSTANTS[value], start)
            return (
                self.node("constant", ".", ".", start)
                if value == "."
                else self.node("name", value, quoted(value), start)
            )
        if kind == "operator" and value in ("-", "+", "!"):
            inner = self.expression(_PRECEDENCE["!" if value == "!" else "sign"])
            return self.node("unary", value, value + inner.text, start, (inner,))
        if kind == "operator" and value == "(":
            inner = self.expression()
            self.close(token)
            return self.node("group", "", f"({inner.text})", start, (inner,))
        raise self.fail("The formula ends too soon." if kind == "end" else f"Expected a term, not {value!r}.", token)

    def call(self, function: _Token) -> Node:
        opening = self.advance()
        parts, names = [], []
        while not self.sees(")"):
            names.append("")
            if self.token.kind == "name" and self.sees("=", ahead=1):
                names[-1] = self.advance().value
                self.advance()
            parts.append(self.expression())
            if not self.sees(","):
                break
            self.advance()
        self.close(opening)
        inside = ", ".join(
            f"{name} = {part.text}" if name else part.text for name, part in zip(names, parts, strict=True)
        )
        return self.node(
            "call", function.value, f"{function.value}({inside})", function.start, tuple(parts), tuple(names)
        )

    def close(self, opening: _Token) -> None:
        if self.token.kind == "end":
            raise self.fail("This bracket is never closed.", opening)
        if not self.sees(")"):
            raise self.unexpected()
        self.advance()

    def unexpected(self) -> FormulaError:
        if self.token.kind != "operator":
            return self.fail("Expected an operator such as + here. Put a name that holds spaces in `backticks`.")
        reasons = {
            ")": "This bracket was never opened.",
            "~": "A formula has one ~, between the response and the predictors.",
            "=": "Write ~ between the response and the predictors, and == to compare.",
            ",": "Join terms with +, not with commas.",
        }
        return self.fail(reasons.get(self.token.value, f"{self.token.value!r} cannot stand here."))

    def finish(self, node: Node) -> Node:
        if self.token.kind != "end":
            raise self.unexpected()
        return node


def parse_formula(source: str) -> tuple[Node | None, Node]:
    """The two sides of `y ~ x`; the left is None in `~ x`."""
    return _parse_formula(source) if isinstance(source, str) else _parse_formula.__wrapped__(source)


@lru_cache(maxsize=512)
def _parse_formula(source: str) -> tuple[Node | None, Node]:
    parser = _Parser(source)
    left = None if parser.sees("~") else parser.expression()
    if parser.token.kind == "end":
        raise parser.fail("A formula needs a ~, as in y ~ x.")
    if not parser.sees("~"):
        raise parser.unexpected()
    parser.advance()
    return left, parser.finish(parser.expression())


@lru_cache(maxsize=512)
def parse_expression(source: str) -> Node:
    parser = _Parser(source)
    return parser.finish(parser.expression())
