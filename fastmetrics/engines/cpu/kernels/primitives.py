"""Single operations that Python has no spelling for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

# Indexing with an unsigned number skips the test for negative indices.
unsigned = np.uint64


@intrinsic
def add_unordered(_: Any, total: Any, term: Any) -> Any:
    """``total + term``, where a loop may regroup these additions, and no others, to vectorise."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=("reassoc",))

    return types.float64(types.float64, types.float64), emit


def _unordered_extreme(name: str) -> Any:
    def typed(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_types(first, second)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            shape = ir.FunctionType(args[0].type, [args[0].type] * 2)
            function = builder.module.declare_intrinsic(f"llvm.{name}", [args[0].type], shape)
            return builder.call(function, args, fastmath=("nnan", "nsz"))

        return kind(kind, kind), emit

    return intrinsic(typed)


# `max` and `min` of floats that a loop may regroup. A NaN gives an arbitrary result.
max_unordered, min_unordered = _unordered_extreme("maxnum"), _unordered_extreme("minnum")


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.f64")
        return builder.call(function, args)

    return types.float64(types.float64, types.float64, types.float64), emit


@intrinsic
def select(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional expression that evaluates both sides, and so needs no branch."""
    kind = typing.unify_types(types.unliteral(if_true), types.unliteral(if_false))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args)

    return kind(types.boolean, kind, kind), emit


def _emit_bitcast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@intrinsic
def to_bits(_: Any, value: Any) -> Any:
    return types.int64(types.float64), _emit_bitcast


@intrinsic
def from_bits(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), _emit_bitcast


@intrinsic
def bit_length(_: Any, value: Any) -> Any:
    """Like `int.bit_length`, with `value` read as unsigned."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Hint that ``array[index]`` will be used. An index out of range is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic
def keep_scalar(_: Any) -> Any:
    """Stop the enclosing loop from vectorising: vector gathers are slower than plain loads."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return types.none(), emit
