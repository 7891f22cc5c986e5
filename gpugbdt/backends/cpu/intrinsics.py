"""The machine operations that Numba lacks, as portable LLVM. None of them checks its bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

INT32, INT64 = ir.IntType(32), ir.IntType(64)

# Type checkers cannot follow these: an intrinsic is called without its first parameter, and in compiled
# code an int64 is a plain integer.
intrinsic: Any = extending.intrinsic
int64: Any = np.int64


def address_of(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `array[index]` in a contiguous array, `record[name]` or `address + bytes`, from two arguments."""
    holder, key = signature.args[:2]
    if isinstance(holder, types.Integer):
        return builder.inttoptr(builder.add(*arguments[:2]), cgutils.voidptr_t)
    if isinstance(holder, types.Record):
        return cgutils.get_record_member(builder, arguments[0], holder.offset(key.literal_value), INT64)
    data = context.make_array(holder)(context, builder, arguments[0]).data
    return builder.gep(data, [context.cast(builder, arguments[1], key, types.int64)])


def _atomic(operation: str) -> Callable[..., int]:
    """Update an int64 element or field in one indivisible step, and return what it held."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(address_of(context, builder, signature, arguments), INT64.as_pointer())
        return builder.atomic_rmw(operation, address, arguments[2], "acq_rel")

    def atomic(typing: Any, holder: Any, key: Any, value: Any) -> Any:
        return types.int64(holder, key, types.int64), generate

    return intrinsic(prefer_literal=True)(atomic)


atomic_add, atomic_max, atomic_swap = map(_atomic, ("add", "max", "xchg"))


@intrinsic
def atomic_read(typing: Any, array: Any, index: Any) -> Any:
    """An int64 element that other threads update."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, index), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to load an element that will be read soon."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(address_of(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, every_cache, of_data = INT32(0), INT32(3), INT32(1)
        builder.call(function, [address, for_reading, every_cache, of_data])

    return types.void(array, index), generate


@intrinsic
def add_lanes(typing: Any, array: Any, index: Any, addends: Any) -> Any:
    """Add a tuple of int64 to the elements from `index` on, with one vector instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = cgutils.unpack_tuple(builder, arguments[2])
        vector = lanes[0] if len(lanes) == 1 else ir.VectorType(INT64, len(lanes))(None)
        for lane, value in enumerate(lanes if len(lanes) > 1 else ()):
            vector = builder.insert_element(vector, value, INT32(lane))
        address = builder.bitcast(
            address_of(context, builder, signature, arguments), vector.type.as_pointer()
        )
        builder.store(builder.add(builder.load(address, align=8), vector), address, align=8)

    return types.void(array, index, types.UniTuple(types.int64, len(addends))), generate


@intrinsic(prefer_literal=True)
def local_array(typing: Any, size: Any, dtype: Any) -> Any:
    """An unset array of constant size on the stack. A small one ends up in registers."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(dtype.dtype)
        data = cgutils.alloca_once(builder, element, size=size.literal_value)
        array, width = context.make_array(array_type)(context, builder), context.get_abi_sizeof(element)
        populate_array(array, data, [INT64(size.literal_value)], [INT64(width)], width, None)
        return array._getvalue()

    return array_type(size, dtype), generate


@intrinsic
def read_address(typing: Any, address: Any, dtype: Any) -> Any:
    """The number at an address, which need not be aligned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], context.get_data_type(dtype.dtype).as_pointer())
        return builder.load(pointer, align=1)

    return dtype.dtype(types.int64, dtype), generate


@intrinsic
def call_address(typing: Any, address: Any, arguments: Any) -> Any:
    """Run code from `compile_to_address` on a tuple of arguments, which must be like its examples."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kinds, convention = arguments.types, context.call_conv
        function = builder.inttoptr(values[0], convention.get_function_type(types.none, kinds).as_pointer())
        convention.call_function(
            builder, function, types.none, kinds, cgutils.unpack_tuple(builder, values[1])
        )

    return types.void(types.int64, arguments), generate


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    """A float64 read as an int64. These order positive floats, and loops that maximise them vectorise."""
    return types.int64(types.float64), lambda _, builder, __, arguments: builder.bitcast(arguments[0], INT64)


@intrinsic
def bits_float(typing: Any, bits: Any) -> Any:
    """The inverse of `float_bits`. Numba takes tenths of a second to compile an array's `view`."""
    return types.float64(types.int64), lambda _, builder, __, arguments: builder.bitcast(
        arguments[0], ir.DoubleType()
    )
