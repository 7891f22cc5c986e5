"""A few numbers that compiled code handles as one, for the loops that LLVM does not vectorise by itself.

Operators and the `elementwise` functions work lane by lane, with the bits of their scalar forms, so the
formulas take vectors too. LLVM fits any length to the processor's registers. Nothing checks its bounds.

Unlike for scalars, `%` is for integers from 0 up, and NaN fails even `!=`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from gpugbdt.arithmetic.elementwise import maximum, minimum, sqrt, where
from gpugbdt.backends.cpu.intrinsics import INT32, address_of, intrinsic


class Vector(types.Type):
    def __init__(self, dtype: Any, length: int) -> None:
        self.dtype, self.length = dtype, length
        super().__init__(f"Vector({dtype} x {length})")


@extending.register_model(Vector)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.length))


def _shuffle(builder: Any, value: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(INT32, len(lanes))(list(lanes)))


def _has_feature(context: Any, name: str) -> bool:
    return f"+{name}" in context.codegen().magic_tuple()[2].split(",")


def _real_from_halves(builder: Any, value: Any, kind: Any) -> Any:
    """int64 to float64, which x86 without AVX-512 would convert one lane at a time.

    Each half is set into the mantissa of a power of two. Only their final sum is rounded.
    """
    low = builder.or_(builder.and_(value, value.type(2**32 - 1)), value.type(0x433 << 52))
    high = builder.xor(builder.lshr(value, value.type(32)), value.type(0x453 << 52 | 2**31))
    high = builder.fsub(builder.bitcast(high, kind), kind(2.0**84 + 2.0**63 + 2.0**52))
    return builder.fadd(high, builder.bitcast(low, kind))


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    """Spread a scalar over the lanes, or give a vector's numbers another width, or make integers real."""
    kind = context.get_value_type(target)
    if not isinstance(source, Vector):
        scalar = context.cast(builder, value, source, target.dtype)
        return _shuffle(builder, builder.insert_element(kind(None), scalar, INT32(0)), [0] * target.length)
    if value.type == kind:
        return value
    if isinstance(source.dtype, types.Float):
        return (builder.fpext if source.dtype < target.dtype else builder.fptrunc)(value, kind)
    if isinstance(target.dtype, types.Float):
        is_slow = _has_feature(context, "sse2") and not _has_feature(context, "avx512dq")
        if is_slow and (source.dtype, target.dtype) == (types.int64, types.float64):
            return _real_from_halves(builder, value, kind)
        return builder.sitofp(value, kind)
    if kind.element.width < value.type.element.width:
        return builder.trunc(value, kind)
    return (builder.sext if getattr(source.dtype, "signed", False) else builder.zext)(value, kind)


def _common(operands: Any) -> Vector:
    """Scalars take the type of the vector beside them, except that a real makes the result real."""
    vector = next(operand for operand in operands if isinstance(operand, Vector))
    kinds = [getattr(operand, "dtype", operand) for operand in operands]
    reals = [kind for kind in kinds if isinstance(kind, types.Float)]
    return Vector(max(reals), vector.length) if reals else vector


def _define(function: Any, generate: Callable[..., Any], n_operands: int = 2, compares: bool = False) -> None:
    """`generate(builder, dtype, *operands)` gets its operands as vectors of one type."""

    def result(*operands: Any) -> Vector | None:
        if not any(isinstance(operand, Vector) for operand in operands):
            return None
        return Vector(types.boolean, _common(operands).length) if compares else _common(operands)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return generate(builder, common.dtype, *(_convert(context, builder, *pair, common) for pair in pairs))

    typer = (lambda only: result(only)) if n_operands == 1 else (lambda first, second: result(first, second))
    extending.type_callable(function)(lambda _: typer)
    forms = (
        [(Vector,)] if n_operands == 1 else [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    )
    for form in forms:
        extending.lower_builtin(function, *form)(lower)


def _instruction(for_integers: str, for_reals: str) -> Callable[..., Any]:
    def generate(builder: Any, dtype: Any, *operands: Any) -> Any:
        return getattr(builder, for_reals if isinstance(dtype, types.Float) else for_integers)(*operands)

    return generate


def _comparison(symbol: str) -> Callable[..., Any]:
    def generate(builder: Any, dtype: Any, first: Any, second: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, first, second)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, first, second)

    return generate


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, *pair: builder.select(_comparison(symbol)(builder, dtype, *pair), *pair)


def _call(builder: Any, name: str, *operands: Any) -> Any:
    """An LLVM intrinsic that returns the type of its first operand."""
    vector, kinds = operands[0].type, [operand.type for operand in operands]
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, kinds), name), operands
    )


for _name, _forms in {
    "add": ("add", "fadd"),
    "sub": ("sub", "fsub"),
    "mul": ("mul", "fmul"),
    "truediv": ("", "fdiv"),
    "mod": ("urem", ""),
    "and_": ("and_", ""),
    "or_": ("or_", ""),
    "xor": ("xor", ""),
}.items():
    _define(getattr(operator, _name), _instruction(*_forms))
_define(
    operator.rshift, lambda builder, dtype, *pair: (builder.ashr if dtype.signed else builder.lshr)(*pair)
)
_define(operator.neg, _instruction("", "fneg"), n_operands=1)
_define(abs, lambda builder, _, value: _call(builder, "fabs", value), n_operands=1)
_define(sqrt, lambda builder, _, value: _call(builder, "sqrt", value), n_operands=1)
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)
_define(maximum, _extreme(">"))
_define(minimum, _extreme("<"))


@extending.type_callable(where)
def _type_where(typing: Any) -> Any:
    return lambda mask, first, second: _common((first, second)) if isinstance(mask, Vector) else None


@extending.lower_builtin(where, Vector, types.Any, types.Any)
def _lower_where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pairs = zip(values[1:], signature.args[1:], strict=True)
    return builder.select(
        values[0], *(_convert(context, builder, *pair, signature.return_type) for pair in pairs)
    )


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, length: Any) -> Any:
    """`length` elements of a contiguous array from `index` on."""
    vector = Vector(array.dtype, length.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(vector).as_pointer()
        return builder.load(
            builder.bitcast(address_of(context, builder, signature, arguments), pointer), align=1
        )

    return vector(array, index, length), generate


@intrinsic(prefer_literal=True)
def load_apart(typing: Any, address: Any, stride: Any, length: Any, dtype: Any) -> Any:
    """`length` numbers that lie `stride` bytes apart. A loop would become a gather, which is slower."""
    vector = Vector(dtype.dtype, length.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (address, stride), kind = arguments[:2], context.get_value_type(vector)
        result, size = cgutils.alloca_once(builder, kind), stride.type(vector.dtype.bitwidth // 8)
        with builder.if_else(builder.icmp_signed("==", stride, size)) as (adjacent, apart):
            with adjacent:
                builder.store(builder.load(builder.inttoptr(address, kind.as_pointer()), align=1), result)
            with apart:
                values = kind(None)
                for lane in range(vector.length):
                    value = builder.load(builder.inttoptr(address, kind.element.as_pointer()), align=1)
                    values = builder.insert_element(values, value, INT32(lane))
                    address = builder.add(address, stride)
                builder.store(values, result)
        return builder.load(result)

    return vector(types.int64, types.int64, length, dtype), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _convert(context, builder, arguments[2], vector, Vector(array.dtype, vector.length))
        address = address_of(context, builder, signature, arguments)
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)

    return types.void(array, index, vector), generate


@intrinsic(prefer_literal=True)
def as_vector(typing: Any, value: Any, length: Any, dtype: Any) -> Any:
    """A scalar in every lane, or a vector's numbers as another type."""
    vector = Vector(dtype.dtype, length.literal_value)
    return vector(value, length, dtype), lambda context, builder, _, arguments: _convert(
        context, builder, arguments[0], value, vector
    )


@intrinsic(prefer_literal=True)
def lanes_of(typing: Any, vector: Any, first: Any, step: Any) -> Any:
    """`vector[first::step]`."""
    lanes = range(first.literal_value, vector.length, step.literal_value)
    return Vector(vector.dtype, len(lanes))(vector, first, step), lambda _, builder, __, arguments: _shuffle(
        builder, arguments[0], lanes
    )


def picker(*lanes: int) -> Any:
    """A function that gives `vector[lanes]`."""

    def pick(typing: Any, vector: Any) -> Any:
        signature = Vector(vector.dtype, len(lanes))(vector)
        return signature, lambda _, builder, __, arguments: _shuffle(builder, arguments[0], lanes)

    return intrinsic(pick)


@intrinsic
def to_bits(typing: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as an int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.length)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def bits_above(typing: Any, vector: Any, threshold: Any) -> Any:
    """`to_bits(vector > threshold)`, for a loop over thresholds.

    AVX2 packs comparisons in an order of its own. LLVM would shuffle each result back, which takes a third
    of the time. Here the vector is shuffled instead, once for the whole loop.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_packed = _has_feature(context, "avx2") and not _has_feature(context, "avx512f")
        if vector.dtype != types.float32 or not is_packed:
            limit = _convert(context, builder, arguments[1], threshold, vector)
            return builder.bitcast(builder.fcmp_ordered(">", arguments[0], limit), ir.IntType(64))
        limit = _convert(context, builder, arguments[1], threshold, Vector(vector.dtype, 8))
        parts = []
        for half in (0, 32):
            for first in range(half, half + 16, 4):
                lanes = _shuffle(
                    builder, arguments[0], [*range(first, first + 4), *range(first + 16, first + 20)]
                )
                parts.append(builder.sext(builder.fcmp_ordered(">", lanes, limit), ir.VectorType(INT32, 8)))
        for name, width in (("packssdw", 16), ("packsswb", 8)):
            kind = ir.FunctionType(ir.VectorType(ir.IntType(width), 256 // width), [parts[0].type] * 2)
            pack = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx2.{name}")
            parts = [builder.call(pack, parts[first : first + 2]) for first in range(0, len(parts), 2)]
        joined = builder.shuffle_vector(*parts, ir.VectorType(INT32, 64)(list(range(64))))
        return builder.bitcast(builder.icmp_signed("<", joined, joined.type(0)), ir.IntType(64))

    return types.int64(vector, threshold), generate


@intrinsic
def from_bits(typing: Any, bits: Any) -> Any:
    """The inverse of `to_bits`."""
    mask = Vector(types.boolean, 64)
    return mask(types.int64), lambda context, builder, _, arguments: builder.bitcast(
        arguments[0], context.get_value_type(mask)
    )


@intrinsic
def can_permute(typing: Any) -> Any:
    """Whether the processor has `permute`."""
    return types.boolean(), lambda context, *_: context.get_constant(
        types.boolean, _has_feature(context, "avx2")
    )


@intrinsic
def permute(typing: Any, vector: Any, order: Any) -> Any:
    """A vector of eight 32-bit words, with those in another order. Call it only where `can_permute`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, words = arguments[0], arguments[1].type
        if not _has_feature(context, "avx2"):
            return value
        kind = ir.FunctionType(words, [words, words])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permd")
        return builder.bitcast(
            builder.call(function, [builder.bitcast(value, words), arguments[1]]), value.type
        )

    return vector(vector, order), generate


@intrinsic
def count_true(typing: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.length))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(mask), generate
