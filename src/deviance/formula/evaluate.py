"""An expression and a table give a variable. Only listed functions, and the caller's own, can run."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from deviance.arrays import Array
from deviance.data.columns import Factor, logical
from deviance.data.table import Table
from deviance.errors import DataError, suggestion
from deviance.formula.functions import ROWWISE, operate, prefixed
from deviance.formula.syntax import Node
from deviance.formula.transforms import LEARNING, Memory, Teacher
from deviance.formula.values import Matrix, MisuseError, Value, Variable, basis, numbers

Functions: TypeAlias = Mapping[str, Callable[..., Any]]

_CONSTANTS = {"TRUE": True, "FALSE": False, "NA": np.nan, "Inf": np.inf}
_UNLESS_COLUMNS = {"T": True, "F": False, "pi": np.pi, "np.pi": np.pi}
_ARGUMENT_NAMES = {"from": "start"}

_signature = cache(inspect.signature)


@dataclass
class Scope:
    """Where expressions find their columns and functions, and keep what they learn."""

    table: Table
    functions: Functions = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    frequencies: Array | None = None
    fitting: bool = True
    teacher: Teacher | None = None

    def variable(self, node: Node) -> Variable:
        """Evaluate to one value for each row."""
        if node.kind == "name" and node.value in self.table:
            return self.table.column(node.value)
        with np.errstate(all="ignore"):  # the caller looks for NaN and infinities, and names their rows
            value = self._value(node)
        if isinstance(value, bool):
            return logical(np.full(self.table.n_rows, value))
        if isinstance(value, float):
            return np.full(self.table.n_rows, value)
        if not isinstance(value, np.ndarray | Factor | Matrix):
            raise node.error("This must give one value for each row.")
        return value

    def require_columns(self, node: Node) -> None:
        for part in node.walk():
            if part.kind == "name" and part.value not in self.table and part.value not in _UNLESS_COLUMNS:
                message = self.table.no_such_column(part.value)
                raise part.error(message) if self.fitting else DataError(message)

    def _column(self, node: Node) -> Value:
        if node.value in self.table:
            return self.table.column(node.value)
        self.require_columns(node)
        return _UNLESS_COLUMNS[node.value]

    def _value(self, node: Node) -> Value:
        match node.kind:
            case "name":
                return self._column(node)
            case "number":
                return float(node.value)
            case "string":
                return node.value
            case "constant" if node.value in _CONSTANTS:
                return _CONSTANTS[node.value]
            case "constant":
                raise node.error("A dot stands for all other columns, and cannot be used in a calculation.")
            case "group":
                return self._value(node.parts[0])
        operands = [self._value(part) for part in node.parts]
        try:
            return self._apply(node, operands)
        except MisuseError as misuse:
            raise node.error(str(misuse)) from None
        except DataError as fault:
            raise DataError(f"In {node.text}, {fault}") from None

    def _apply(self, node: Node, operands: list[Value]) -> Value:
        if node.kind == "unary":
            return prefixed(node.value, operands[0])
        if node.kind == "chain":
            result = operands[0]
            for operator, operand in zip(node.words, operands[1:], strict=True):
                result = operate(operator, result, operand)
            return result
        arguments = list(zip(node.words, operands, strict=True))
        positional = [value for word, value in arguments if not word]
        if node.value in self.functions:
            return self._call_own(node, positional, {word: value for word, value in arguments if word})
        name = node.value.removeprefix("np.").removeprefix("numpy.")
        if name in LEARNING:
            positional.insert(0, Memory(self.learned, node, self.frequencies, self.teacher))
        if (function := LEARNING.get(name) or ROWWISE.get(name)) is None:
            hint = suggestion(name, sorted([*ROWWISE, *LEARNING, *self.functions]), "functions")
            raise MisuseError(f"A formula cannot call {node.value}() unless it is passed in functions=. {hint}")
        named = {_ARGUMENT_NAMES.get(word, word.lower().replace(".", "_")): value for word, value in arguments if word}
        try:
            _signature(function).bind(*positional, **named)
        except TypeError as mismatch:
            raise MisuseError(f"Wrong arguments for {node.value}(): {mismatch}.") from None
        return function(*positional, **named)

    def _call_own(self, node: Node, positional: list[Value], named: dict[str, Value]) -> Variable:
        result = self.functions[node.value](*map(_plain, positional), **{k: _plain(v) for k, v in named.items()})
        if np.ndim(result) == 2 and len(result) == self.table.n_rows:
            return basis(np.array(result, dtype=float))
        return self.table.aligned(result, node.text)


def _plain(value: Value) -> Any:
    """A value as the caller's own function receives it: a copy, with text as an array of objects."""
    if isinstance(value, Factor):
        return (
            numbers(value) if value.origin == "logical" else np.array([*value.levels, None], dtype=object)[value.codes]
        )
    return (
        value.values.copy() if isinstance(value, Matrix) else value.copy() if isinstance(value, np.ndarray) else value
    )
