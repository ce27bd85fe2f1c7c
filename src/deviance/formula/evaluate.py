"""An expression and a table give a variable. Only listed functions, and the caller's own, can run."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from deviance.data.columns import Factor, logical
from deviance.data.levels import EXACT_UP_TO
from deviance.data.table import Table
from deviance.errors import DataError, suggestion
from deviance.formula.functions import ROWWISE, operate, prefixed
from deviance.formula.memory import Learning, Memory
from deviance.formula.own_functions import OwnCall
from deviance.formula.syntax import Node
from deviance.formula.transforms import LEARNING
from deviance.formula.values import Matrix, MisuseError, Value, Variable

Functions: TypeAlias = Mapping[str, Callable[..., Any]]

_CONSTANTS = {"TRUE": True, "FALSE": False, "NA": np.nan, "Inf": np.inf}
_UNLESS_COLUMNS = {"T": True, "F": False, "pi": np.pi, "np.pi": np.pi}
_ARGUMENT_NAMES = {"from": "start"}

_signature = cache(inspect.signature)


class Scope(Learning):
    """Where expressions find their columns and functions, and keep what they learn."""

    def __init__(
        self,
        table: Table,
        functions: Functions | None = None,
        learned: dict[str, Any] | None = None,
        *,
        fitting: bool = True,
        skips_unknown: bool = False,
    ) -> None:
        super().__init__({} if learned is None else learned, fitting, skips_unknown)
        self.table, self.functions = table, functions or {}

    def variable(self, node: Node) -> Variable:
        """Evaluate to one value for each row."""
        if node.kind == "name" and node.value in self.table:
            return self.table.column(node.value)
        with np.errstate(all="ignore"):  # the caller looks for NaN and infinities, and names their rows
            value = self._value(node)
        if isinstance(value, bool):
            return logical(np.full(self.table.n_rows, value))
        if isinstance(value, int | float):
            return np.full(self.table.n_rows, float(value))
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
            case "number":  # an ID keeps all its digits
                is_long = node.value.isdigit() and EXACT_UP_TO <= float(node.value) < np.inf
                return int(node.value) if is_long else float(node.value)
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
                result = operate(operator, result, operand, self.is_literal)
            return result
        if node.value in self.functions:
            return self._call_own(node, operands)
        arguments = list(zip(node.words, operands, strict=True))
        positional = [value for word, value in arguments if not word]
        name = node.function
        if name in LEARNING:
            positional.insert(0, Memory(node, self))
        if (function := LEARNING.get(name) or ROWWISE.get(name)) is None:
            hint = suggestion(name, sorted([*ROWWISE, *LEARNING, *self.functions]), "functions")
            raise MisuseError(f"A formula cannot call {node.value}() unless it is passed in functions=. {hint}")
        named = {_ARGUMENT_NAMES.get(word, word.lower().replace(".", "_")): value for word, value in arguments if word}
        try:
            _signature(function).bind(*positional, **named)
        except TypeError as mismatch:
            raise MisuseError(f"Wrong arguments for {node.value}(): {mismatch}.") from None
        return function(*positional, **named)

    def _call_own(self, node: Node, operands: list[Value]) -> Variable:
        call = OwnCall(self.functions[node.value], node.words, operands, self.table.n_rows)
        result = call()
        if self.fitting and call.n > 1:
            call.require_rowwise(result)
            if node.text not in self.learned:
                self.learned[node.text] = call.probes()
        return result
