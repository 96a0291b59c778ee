"""Array views for kernels that treat None, a scalar, a vector and a matrix alike.

They are intrinsics because a helper that allocates nothing can't return a view. All indices are
from 0, and are checked when Numba's bounds checking is on.
"""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import load_item, populate_array


def _address(context: Any, builder: Any, kind: Any, array: Any, indices: list[Any]) -> Any:
    struct = context.make_array(kind)(context, builder, array)
    checked = context.enable_boundscheck
    return cgutils.get_item_pointer(context, builder, kind, struct, indices, boundscheck=checked)


def _emit_vector(context: Any, builder: Any, kind: Any, data: Any, length: Any, stride: Any) -> Any:
    size = context.get_constant(types.intp, context.get_abi_sizeof(data.type.pointee))
    view = context.make_array(kind)(context, builder)
    strides = [size if stride is None else stride]
    populate_array(view, data=data, shape=[length], strides=strides, itemsize=size, meminfo=None)
    return view._getvalue()


def _emit_rows(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Rows ``args[1]`` to ``args[2]`` of ``args[0]``; of a matrix, in column ``args[3]``."""
    kind, (array, start, stop) = signature.args[0], args[:3]
    if isinstance(kind, types.NoneType):
        return context.get_dummy_value()
    struct = context.make_array(kind)(context, builder, array)
    indices = [start, *args[3:]][: kind.ndim]
    if context.enable_boundscheck:
        limits = cgutils.unpack_tuple(builder, struct.shape)
        cgutils.do_boundscheck(context, builder, stop, builder.add(limits[0], stop.type(1)))
        cgutils.do_boundscheck(context, builder, start, builder.add(stop, stop.type(1)))
        if kind.ndim == 2:
            cgutils.do_boundscheck(context, builder, indices[1], limits[1])
    data = cgutils.get_item_pointer(context, builder, kind, struct, indices)
    stride = builder.extract_value(struct.strides, 0)
    return _emit_vector(
        context, builder, signature.return_type, data, builder.sub(stop, start), stride
    )


@intrinsic
def part(_: Any, values: Any, start: Any, stop: Any) -> Any:
    """``values[start:stop]`` of a vector, or None for None."""
    return values(values, types.intp, types.intp), _emit_rows


@intrinsic
def column_part(_: Any, values: Any, start: Any, stop: Any, column: Any, fill: Any) -> Any:
    """``values[start:stop, column]``. A vector is its own column, and None gives `fill`."""
    arguments = (values, types.intp, types.intp, types.intp, types.float64)
    if isinstance(values, types.NoneType):
        return types.float64(*arguments), lambda context, builder, signature, args: args[4]
    contiguous = values.layout == ("C" if values.ndim == 1 else "F")
    return values.copy(ndim=1, layout="C" if contiguous else "A")(*arguments), _emit_rows


@intrinsic
def value_at(_: Any, values: Any, index: Any) -> Any:
    """``values[index]`` as a float64. A scalar stands for every row, and None for all ones."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(values, types.NoneType):
            return context.get_constant(types.float64, 1.0)
        if not isinstance(values, types.Array):
            return context.cast(builder, args[0], values, types.float64)
        address = _address(context, builder, values, args[0], [args[1]])
        item = load_item(context, builder, values, address)
        return context.cast(builder, item, values.dtype, types.float64)

    return types.float64(values, types.intp), emit


@intrinsic
def finite_values_at(_: Any, arrays: Any, index: Any) -> Any:
    """The same place of each of a tuple of vectors, as float64; and whether all are finite."""
    result = types.Tuple((types.UniTuple(types.float64, len(arrays)), types.boolean))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, finite = [], cgutils.true_bit
        for kind, array in zip(arrays, cgutils.unpack_tuple(builder, args[0]), strict=True):
            item = load_item(
                context, builder, kind, _address(context, builder, kind, array, [args[1]])
            )
            values.append(value := context.cast(builder, item, kind.dtype, types.float64))
            is_finite = builder.fcmp_ordered("==", builder.fsub(value, value), value.type(0.0))
            finite = builder.and_(finite, is_finite)
        return context.make_tuple(
            builder, result, [context.make_tuple(builder, result[0], values), finite]
        )

    return result(arrays, types.intp), emit


@intrinsic
def code_at(_: Any, codes: Any, index: Any, count: Any) -> Any:
    """``codes[index]`` as a safe index below `count`, whatever is stored there. None gives 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(codes, types.NoneType):
            return context.get_constant(types.uint64, 0)
        address = _address(context, builder, codes, args[0], [args[1]])
        item = load_item(context, builder, codes, address)
        code, last = (
            context.cast(builder, item, codes.dtype, types.int64),
            builder.sub(args[2], args[2].type(1)),
        )
        return builder.select(builder.icmp_unsigned("<", code, last), code, last)

    return types.uint64(codes, types.intp, types.intp), emit


@intrinsic(prefer_literal=True)
def stack_array(_: Any, length: Any, dtype: Any) -> Any:
    """An uninitialised array of constant length that lives until the function returns."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = length.literal_value
        data = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size=count)
        return _emit_vector(
            context, builder, kind, data, context.get_constant(types.intp, count), None
        )

    return kind(length, dtype), emit
