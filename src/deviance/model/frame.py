"""A model's variables, evaluated on a table, and the rows that can be used."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.arrays import Array, Integers, Mask, all_finite
from deviance.data.checksums import NO_CHECKSUMS, Checksums
from deviance.data.columns import Factor, as_factor, missing_in
from deviance.data.files.spelling import MISSING_MARKS
from deviance.data.levels import label, parse_numbers
from deviance.data.table import COPY_BELOW_ROWS, Table, require_same_order
from deviance.errors import DataError, counted, listed
from deviance.formula.evaluate import Scope
from deviance.formula.syntax import Node, parse_expression, quoted
from deviance.formula.values import Matrix, MisuseError, Variable, missing_rows, numbers
from deviance.model.dropped import MOST_NAMED, Dropped

_MOST_NUMERALS = 20
_NO_ROWS: Integers = np.zeros(0, dtype=int)


def is_expression(argument: object) -> bool:
    """As against an array."""
    return isinstance(argument, (str, int, float, np.number))


def as_node(text: str, table: Table) -> Node:
    """A column's name, whatever it contains, or else an expression."""
    return parse_expression(quoted(text) if text in table else text)


class Frame:
    """Variables by name. After `keep_usable`, they hold only the rows `kept` (None: all)."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.table = scope, scope.table
        self.variables: dict[str, Variable] = {}
        self.nodes: dict[str, Node] = {}
        self.kept: Integers | None = None
        self.left_out = _NO_ROWS
        self.dropped = Dropped()
        self.checksums = NO_CHECKSUMS
        self._factors: dict[str, Factor] = {}

    @property
    def n(self) -> int:
        return self.table.n_rows if self.kept is None else len(self.kept)

    def row_name(self, *rows: int) -> str:
        """How the user knows some rows of the variables."""
        return self.table.row_names(rows if self.kept is None else self.kept[list(rows)])

    def add(self, node: Node) -> str:
        if node.text not in self.variables:
            self.variables[node.text], self.nodes[node.text] = self.scope.variable(node), node
        return node.text

    def add_argument(self, value: Any, argument: str) -> str:
        """A column's name, an expression, a number, or an array with a value for each row."""
        if is_expression(value):
            return self.add(as_node(str(value), self.table))
        require_same_order(value, self.table.index, f"{argument}=")
        self.variables[name := f"{argument}="] = self.table.aligned(value, argument)
        return name

    def numbers(self, name: str, role: str) -> Array:
        try:
            return np.asarray(numbers(self.variables[name]))
        except (DataError, MisuseError) as fault:
            raise DataError(f"The {role} {name} cannot be used: {fault}") from None

    def factor(self, node: Node) -> Factor:
        """A variable that groups the rows, once those are final."""
        if node.text not in self._factors:
            if isinstance(variable := self.variables[node.text], Matrix):
                raise DataError(f"Rows are grouped by one column, not by {node.text}.")
            try:
                self._factors[node.text] = as_factor(variable)
            except DataError as fault:
                raise DataError(f"The groups {node.text} cannot be used: {fault}") from None
        return self._factors[node.text]

    def keep_usable(
        self, empty: dict[str, Mask], on_missing: str = "drop", may_be_infinite: tuple[str, ...] = ()
    ) -> None:
        """Drop the `empty` rows and those with missing values, and refuse values that are not finite."""
        if self.table.n_rows >= COPY_BELOW_ROWS:
            self.checksums = Checksums(
                {
                    name: _storage(variable)
                    for name, variable in self.variables.items()
                    if not isinstance(variable, Factor)
                }
            )
        flawed = {
            name: _flaws(variable) for name, variable in self.variables.items() if not self._is_sound(name, variable)
        }
        empty = {reason: rows for reason, rows in empty.items() if np.count_nonzero(rows)}
        if not (flawed or empty):
            return
        usable = np.ones(self.table.n_rows, dtype=bool)
        for reason, rows in empty.items():
            self.dropped.empty[reason] = int((rows & usable).sum())
            usable &= ~rows
        missing = {name: rows for name in flawed if (rows := self._missing(name) & usable).any()}
        self._count_outside(missing)
        for name, rows in missing.items():
            if on_missing == "raise":
                where = f"{counted(rows.sum(), 'row')}, first in row {self.row_name(int(rows.argmax()))}"
                causes = list(self.dropped.outside_bands("missing")) or ['Fill it in, or use missing="drop".']
                raise DataError(" ".join([f"{name} is missing in {where}.", *causes]))
            self.dropped.missing_by_variable[name] = int(rows.sum())
            self.dropped.missing += int((rows & usable).sum())
            usable &= ~rows
        for name, rows in flawed.items():
            if (bad := (missing_rows(self.variables[name]) if name in may_be_infinite else rows) & usable).any():
                raise self._not_finite(name, bad)
        if not usable.all():
            self.kept, self.left_out = np.flatnonzero(usable), np.flatnonzero(~usable)
            self.variables = {name: variable[self.kept] for name, variable in self.variables.items()}
            self.checksums = NO_CHECKSUMS

    def _count_outside(self, missing: dict[str, Mask]) -> None:
        """Values outside the bands of a `cut` matter only where they leave a variable missing."""
        for call, (is_outside, values) in self.scope.outside.items():
            lost = is_outside & np.any([rows for name, rows in missing.items() if call in name], axis=0)
            if lost.any():
                self.dropped.outside[call] = int(lost.sum()), np.unique(values[lost])[: MOST_NAMED + 1].tolist()

    def _is_sound(self, name: str, variable: Variable) -> bool:
        if isinstance(variable, Factor):
            return not len(codes := variable.codes) or codes.item(codes.argmin()) >= 0
        return self.checksums.is_finite(name) or all_finite(_storage(variable))

    def _missing(self, name: str) -> Mask:
        """Rows where the variable is missing because the data are, or on purpose; not where a calculation failed."""
        rows, node = missing_rows(self.variables[name]), self.nodes.get(name)
        if node is None or any(p.value in ("NA", *self.scope.functions) for p in node.walk() if p.kind != "name"):
            return rows
        inputs = [missing_rows(self.table.column(column)) for column in node.names() if column in self.table]
        return np.asarray(rows & (np.any(inputs, axis=0) | self.scope.blank))

    def _not_finite(self, name: str, rows: Mask) -> DataError:
        first, node = int(rows.argmax()), self.nodes.get(name)
        what = "not a number" if missing_rows(self.variables[name])[first] else "infinite"
        message = f"{name} is {what} in {counted(rows.sum(), 'row')}, first in row {self.row_name(first)}"
        if node is not None and node.kind != "name":
            columns = {column: self.table.column(column) for column in node.names() if column in self.table}
            inputs = [
                f"{column} is {label(values[first])}"
                for column, values in columns.items()
                if not isinstance(values, Factor)
            ]
            message += f", where {listed(inputs)}" if inputs else ""
        needs = " A logarithm needs values above 0." if "log" in name and node and node.kind != "name" else ""
        return DataError(f"{message}.{needs} Correct or remove those rows, or make the values missing.")

    def check_text(self, node: Node) -> None:
        """Refuse a column of numbers that became text, where it would silently turn into a factor."""
        factor = self.variables[node.text]
        if node.kind != "name" or not isinstance(factor, Factor) or factor.origin != "text":
            return
        if not any(level.strip()[:1] in "0123456789+-." for level in factor.levels):
            return
        is_number = ~np.isnan(parse_numbers([level.replace(",", "") for level in factor.levels]))
        words = [level for level, yes in zip(factor.levels, is_number, strict=True) if not yes]
        numerals, are_marks = (
            int(is_number.sum()),
            all(word.strip().lower() in ("", *MISSING_MARKS) or word.startswith("#") for word in words),
        )
        is_measured = any(
            "." in level or "," in level for level, yes in zip(factor.levels, is_number, strict=True) if yes
        )
        is_many = numerals > (4 if is_measured else _MOST_NUMERALS // (2 if words else 1)) and numerals >= 3 * len(
            words
        )
        if is_many or (words and are_marks and numerals > 1):
            cause = f"such as {factor.levels[-1]!r}. Convert it to numbers"
            if words:
                cause = f"because of {listed(map(repr, words), 4)}. Correct that, or leave those cells empty"
            raise DataError(
                f"{node.text} looks like numbers, but is text {cause}. "
                f"If you do mean a factor of {len(factor.levels):,} levels, write factor({node.text})."
            )


def _storage(variable: Any) -> Any:
    values = variable.values if isinstance(variable, Matrix) else variable
    return values if isinstance(values, np.ndarray) else values.data


def _flaws(variable: Variable) -> Mask:
    if isinstance(variable, Factor):
        return missing_in(variable)
    return variable.rows_where(lambda x: ~np.isfinite(x)) if isinstance(variable, Matrix) else ~np.isfinite(variable)
