"""A row of `WIDTH` floats that compiled code keeps in registers, with elementwise arithmetic.

Numba keeps an array in memory, so a sum over rows would load and store its total for each one.
LLVM splits these vectors into whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Callable[[Any], Any] = extending.intrinsic
"""Numba's own annotation counts the typing context among the arguments of a call."""

LINE_BYTES = 64
_LINE, _PARTS = LINE_BYTES // 4, 3
"""Floats in a cache line, and lines in a row. LLVM takes one vector of 48 apart into scalars."""
WIDTH = _LINE * _PARTS
_VECTOR, _INT = ir.VectorType(ir.FloatType(), _LINE), ir.IntType(32)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.ArrayType(_VECTOR, _PARTS))
)


def empty_table(count: int, width: int = WIDTH, dtype: type = np.float32) -> np.ndarray:
    """With at least `width` columns, so that each row starts at a cache line."""
    size = width * np.dtype(dtype).itemsize
    size += -size % LINE_BYTES
    room = np.empty(count * size + LINE_BYTES, np.uint8)
    return room[-room.ctypes.data % LINE_BYTES :][: count * size].reshape(count, size).view(dtype)


def _by_part(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """An intrinsic that calls `emit(builder, *arguments)` for each part of its lanes.

    A leading table and row number become the address of that part.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def on_part(part: int) -> Any:
            given = [
                builder.extract_value(value, part) if kind == _LANES else value
                for kind, value in zip(kinds, arguments, strict=True)
            ]
            if isinstance(kinds[0], types.Array):
                table, row = context.make_array(kinds[0])(context, builder, given[0]), given[1]
                line = builder.add(builder.mul(row, row.type(_PARTS)), row.type(part))
                given[:2] = [builder.gep(builder.bitcast(table.data, _VECTOR.as_pointer()), [line])]
            return emit(builder, *given)

        parts = [on_part(part) for part in range(_PARTS)]
        return cgutils.pack_array(builder, parts) if result == _LANES else None

    return result(*kinds), generate


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    return _by_part(_LANES, (table, types.intp), lambda builder, at: builder.load(at, align=4))


@intrinsic
def store(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    def emit(builder: Any, at: Any, value: Any) -> Any:
        return builder.store(value, at, align=4)

    return _by_part(types.void, (table, types.intp, lanes), emit)


@intrinsic
def prefetch(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Start to read the cache line of a value that will be wanted soon."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(table)(context, builder, arguments[0])
        at = cgutils.get_item_pointer(context, builder, table, array, arguments[1:])
        at = builder.bitcast(at, cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), at, _INT(0), _INT(3), _INT(1))

    return types.void(table, types.intp, types.intp), generate


@intrinsic
def filled(_: Any, value: Any) -> Any:
    def emit(builder: Any, number: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), number, _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, _LINE)(None))

    return _by_part(_LANES, (types.float32,), emit)


@intrinsic
def where_above(_: Any, first: Any, second: Any, value: Any) -> Any:
    """`value` in the lanes where `first` > `second`, and 0 in the others."""

    def emit(builder: Any, one: Any, other: Any, kept: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", one, other), kept, _VECTOR(None))

    return _by_part(_LANES, (first, second, value), emit)


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    name = f"llvm.sqrt.v{_LINE}f32"
    return _by_part(_LANES, (lanes,), lambda builder, value: _call(builder, name, _VECTOR, value))


def _define(operation: Callable, instruction: str) -> None:
    def emit(builder: Any, *operands: Any) -> Any:
        return getattr(builder, instruction)(*operands, flags=["contract"])

    apply = intrinsic(lambda _, first, second: _by_part(_LANES, (first, second), emit))
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
