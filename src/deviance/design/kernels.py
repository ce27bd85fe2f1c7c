"""Numba loops for the products of large designs. They release the interpreter's lock and are cached.

A table's columns lie wherever its library put them, so the loops receive their addresses.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from numba import carray, njit, types
from numba.extending import intrinsic

from deviance.arrays import Array, Integers

F = TypeVar("F", bound=Callable[..., Any])

TILE = 512  # rows that stay in the fastest cache while they are reused


def kernel(function: F) -> F:
    # Sums may be reordered, which lets them use vector instructions; NaN and infinities keep their meaning.
    compiler = partial(njit, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    try:
        return cast(F, compiler(cache=True)(function))
    except RuntimeError:  # no folder can be written to, so each process compiles for itself
        return cast(F, compiler()(function))


def _typed_pointer(_context: Any, _address: Any) -> Any:
    pointer = types.CPointer(types.float64)

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(types.int64), build


_pointer: Any = intrinsic(_typed_pointer)


@kernel
def _column(addresses: Integers, j: int, start: int, n: int) -> Any:
    """Rows of column j. Past the last column it repeats that one, so loops can take several at a time."""
    return carray(_pointer(addresses[min(j, len(addresses) - 1)] + 8 * start), n)


@kernel
def _four(addresses: Integers, j: int, start: int, n: int) -> Any:
    return (
        _column(addresses, j, start, n),
        _column(addresses, j + 1, start, n),
        _column(addresses, j + 2, start, n),
        _column(addresses, j + 3, start, n),
    )


@kernel
def columns_times(addresses: Integers, b: Array, out: Array) -> None:
    """`b` is padded with zeros to a multiple of four."""
    for j in range(0, len(addresses), 4):
        x0, x1, x2, x3 = _four(addresses, j, 0, len(out))
        b0, b1, b2, b3 = b[j], b[j + 1], b[j + 2], b[j + 3]
        for i in range(len(out)):
            out[i] += b0 * x0[i] + b1 * x1[i] + b2 * x2[i] + b3 * x3[i]


@kernel
def columns_transposed_times(addresses: Integers, r: Array, out: Array) -> None:
    """`out` is padded to a multiple of four."""
    for j in range(0, len(addresses), 4):
        x0, x1, x2, x3 = _four(addresses, j, 0, len(r))
        s0 = s1 = s2 = s3 = 0.0
        for i in range(len(r)):
            s0 += x0[i] * r[i]
            s1 += x1[i] * r[i]
            s2 += x2[i] * r[i]
            s3 += x3[i] * r[i]
        out[j], out[j + 1], out[j + 2], out[j + 3] = s0, s1, s2, s3


@kernel
def columns_scaled(addresses: Integers, start: int, w: Array, out: Array) -> None:
    """Rows from `start` of each column, times w, as the rows of `out`."""
    for j in range(len(out)):
        x, target = _column(addresses, j, start, len(w)), out[j]
        for i in range(len(w)):
            target[i] = x[i] * w[i]


@kernel
def columns_taken(addresses: Integers, n: int, rows: Integers, out: Array) -> None:
    for j in range(len(addresses)):
        x = _column(addresses, j, 0, n)
        for i in range(len(rows)):
            out[j, i] = x[rows[i]]


@kernel
def columns_cross(left: Integers, right: Integers, w: Array, lower: bool, scratch: Array, out: Array) -> None:
    """Three by four sums at a time, which fills the vector registers. `out` is padded to match.

    With `lower`, sums that lie wholly above the diagonal are skipped.
    """
    for start in range(0, len(w), TILE):
        n = min(TILE, len(w) - start)
        for j in range(0, len(left), 3):
            columns_scaled(left[j:], start, w[start : start + n], scratch)
            u, v, z = scratch[0], scratch[1], scratch[2]
            for k in range(0, min(j + 3, len(right)) if lower else len(right), 4):
                x0, x1, x2, x3 = _four(right, k, start, n)
                u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = z0 = z1 = z2 = z3 = 0.0
                for i in range(n):
                    a, b, c = u[i], v[i], z[i]
                    u0, v0, z0 = u0 + a * x0[i], v0 + b * x0[i], z0 + c * x0[i]
                    u1, v1, z1 = u1 + a * x1[i], v1 + b * x1[i], z1 + c * x1[i]
                    u2, v2, z2 = u2 + a * x2[i], v2 + b * x2[i], z2 + c * x2[i]
                    u3, v3, z3 = u3 + a * x3[i], v3 + b * x3[i], z3 + c * x3[i]
                _add_four(out, j, k, u0, u1, u2, u3)
                _add_four(out, j + 1, k, v0, v1, v2, v3)
                _add_four(out, j + 2, k, z0, z1, z2, z3)


@kernel
def _add_four(out: Array, j: int, k: int, s0: float, s1: float, s2: float, s3: float) -> None:
    out[j, k] += s0
    out[j, k + 1] += s1
    out[j, k + 2] += s2
    out[j, k + 3] += s3


# In the loops below, `codes` are one factor's unsigned codes for the rows at hand.


@kernel
def gather(codes: Integers, by_code: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] += by_code[codes[i]]


@kernel
def scatter(codes: Integers, r: Array, out: Array) -> None:
    for i in range(len(r)):
        out[codes[i]] += r[i]


@kernel
def scatter_pairs(first: Integers, second: Integers, w: Array, out: Array) -> None:
    for i in range(len(w)):
        out[first[i], second[i]] += w[i]


@kernel
def scatter_columns(codes: Integers, addresses: Integers, w: Array, out: Array) -> None:
    """`out` has a row for each code, padded to a multiple of four columns."""
    for j in range(0, len(addresses), 4):
        x0, x1, x2, x3 = _four(addresses, j, 0, len(w))
        for i in range(len(w)):
            _add_four(out, codes[i], j, x0[i] * w[i], x1[i] * w[i], x2[i] * w[i], x3[i] * w[i])


# In the loops below, a sparse matrix is the (ends, columns, values) of its compressed rows.


@kernel
def subtract_sparse_product(left: Any, right: Any, out: Array) -> None:
    """out -= left.T @ right."""
    (ends, columns, values), (right_ends, right_columns, right_values) = left, right
    for i in range(len(ends) - 1):
        for e in range(ends[i], ends[i + 1]):
            target, value = out[columns[e]], values[e]
            for f in range(right_ends[i], right_ends[i + 1]):
                target[right_columns[f]] -= value * right_values[f]


@kernel
def sampled_product(left: Any, dense: Array, wanted: Any, out: Array) -> None:
    """out += the entries of left @ dense that `wanted` stores."""
    (ends, columns, values), (wanted_ends, wanted_columns, _) = left, wanted
    for i in range(len(ends) - 1):
        for e in range(ends[i], ends[i + 1]):
            source, value = dense[columns[e]], values[e]
            for f in range(wanted_ends[i], wanted_ends[i + 1]):
                out[f] += value * source[wanted_columns[f]]
