"""Short LLVM code for what kernels do most: variables, indexing, `for` over a range, `min` and `max`.

Numba's own code for these passes every value through memory, and is several times as long. LLVM reduces
both to the same instructions, but writing and reducing the long form takes much of a first fit.
"""

import operator
from collections import Counter
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import analysis, cgutils, lowering, typed_passes
from numba.core import ir as numba_ir
from numba.core.compiler_machinery import register_pass

ZERO, ONE = ir.IntType(64)(0), ir.IntType(64)(1)
NITEMS, DATA, SHAPE, STRIDES = 2, 4, 5, 6
"""Fields of Numba's struct for an array."""

_RANGE_ITERATOR = types.range_iter64_type
_EXTREMES = {min: operator.lt, max: operator.gt}


class _Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        context = self.context
        general = context.get_function

        def get_function(function: Any, signature: Any, **options: bool) -> Any:
            short = _short_form(getattr(function, "typing_key", function), signature.args)
            if short is None or (context.enable_boundscheck and short in (_get_item, _set_item)):
                return general(function, signature, **options)
            return lambda builder, values, loc=None: short(context, builder, signature, *values)

        context.get_function = get_function
        context.pair_first = lambda builder, pair, _: builder.extract_value(pair, 0)
        context.pair_second = lambda builder, pair, _: builder.extract_value(pair, 1)

    def _find_singly_assigned_variable(self) -> None:
        """Keep out of memory each variable whose one assignment comes before every use."""
        assigned = [
            (statement.target.name, label)
            for label, block in self.blocks.items()
            for statement in block.find_insts(numba_ir.Assign)
        ]
        counts = Counter(name for name, _ in assigned)
        homes = {name: label for name, label in assigned if counts[name] == 1}
        dominators = analysis.compute_cfg_from_blocks(self.blocks).dominators()
        for label, names in analysis.compute_use_defs(self.blocks).usemap.items():
            for name in names & homes.keys():
                # Blocks are lowered in the order of their labels.
                if homes[name] >= label or homes[name] not in dominators.get(label, ()):
                    del homes[name]
        # A debugger needs every variable in memory.
        self._singly_assigned_vars = set() if self._disable_sroa_like_opt else set(homes)
        self._blk_local_varmap: dict[str, Any] = {}

    def pre_lower(self) -> None:
        super().pre_lower()
        if not self.flags.forceinline:
            self.function.attributes.add("noinline")  # A subroutine has the registers to itself.

    def _alloca_var(self, name: str, kind: Any) -> None:
        if name not in self._singly_assigned_vars:
            super()._alloca_var(name, kind)


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLowering(typed_passes.NativeLowering):
    _name = "gpugbdt_kernel_lowering"
    lowering_class: Any = _Lower


def type_extreme(context: Any, function: Any, arguments: Any) -> Any:
    """The signature of `min` or `max` of two numbers, for which Numba would compile a function."""
    if _short_form(getattr(function, "typing_key", None), arguments) in _EXTREME_FORMS.values():
        common = context.unify_types(*map(types.unliteral, arguments))
        return common(common, common)
    return None


def _short_form(key: Any, kinds: Any) -> Any:
    if key in (operator.getitem, operator.setitem) and _is_contiguous(kinds[0]):
        *leading, last = indexes = _parts(kinds[1])
        if not all(isinstance(index, types.Integer) for index in leading):
            return None
        if key is operator.getitem and (isinstance(last, types.Integer) or last == types.slice2_type):
            return _get_item
        if key is operator.setitem and isinstance(last, types.Integer) and len(indexes) == kinds[0].ndim:
            return _set_item
    if key is len and _is_contiguous(kinds[0]):
        return lambda context, builder, signature, array: builder.extract_value(array, [SHAPE, 0])
    if key in (min, max) and len(kinds) == 2 and all(isinstance(kind, types.Number) for kind in kinds):
        return _EXTREME_FORMS[key]
    if key == "getiter" and kinds[0] == types.range_state64_type:
        return _start_range
    return _step_range if key == "iternext" and kinds[0] == _RANGE_ITERATOR else None


def _parts(index: Any) -> list[Any]:
    return list(getattr(index, "types", ())) or [index]


def _is_contiguous(kind: Any) -> bool:
    return type(kind) is types.Array and kind.layout == "C" and kind.ndim > 0 and kind.aligned


def _choose(builder: Any, symbol: str, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed(symbol, first, second), first, second)


def _from_end(builder: Any, index: Any, size: Any) -> Any:
    return builder.select(builder.icmp_signed("<", index, ZERO), builder.add(index, size), index)


def _locate(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> tuple[Any, list[Any]]:
    """The address and the shape of `array[index]`, for integers that may end in a slice without a step."""
    array_kind, kinds = signature.args[0], _parts(signature.args[1])
    indexes = cgutils.unpack_tuple(builder, index) if signature.args[1] != kinds[0] else [index]
    offset, shape = None, []
    for axis in range(array_kind.ndim):
        size, place = builder.extract_value(array, [SHAPE, axis]), ZERO
        if axis >= len(kinds):
            shape.append(size)
        elif kinds[axis] != types.slice2_type:
            place = context.cast(builder, indexes[axis], kinds[axis], types.int64)
            place = _from_end(builder, place, size) if kinds[axis].signed else place
        else:
            ends = [_from_end(builder, builder.extract_value(indexes[axis], end), size) for end in range(2)]
            place, stop = (_choose(builder, "<", _choose(builder, ">", end, ZERO), size) for end in ends)
            shape.append(_choose(builder, ">", builder.sub(stop, place), ZERO))
        offset = builder.add(builder.mul(offset, size), place) if axis else place
    return builder.gep(builder.extract_value(array, DATA), [offset]), shape


def _get_item(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    address, shape = _locate(context, builder, signature, array, index)
    if not shape:
        return context.unpack_value(builder, signature.return_type, address)
    view, n_items, n_axes = context.get_constant_undef(signature.return_type), ONE, signature.args[0].ndim
    for axis, size in enumerate(shape):
        stride = builder.extract_value(array, [STRIDES, n_axes - len(shape) + axis])
        view = builder.insert_value(builder.insert_value(view, size, [SHAPE, axis]), stride, [STRIDES, axis])
        n_items = builder.mul(n_items, size)
    for field in range(SHAPE):
        own = {NITEMS: n_items, DATA: address}.get(field) or builder.extract_value(array, field)
        view = builder.insert_value(view, own, field)
    return view


def _set_item(context: Any, builder: Any, signature: Any, array: Any, index: Any, value: Any) -> None:
    dtype, (address, _) = signature.args[0].dtype, _locate(context, builder, signature, array, index)
    context.pack_value(builder, dtype, context.cast(builder, value, signature.args[2], dtype), address)


def _start_range(context: Any, builder: Any, signature: Any, span: Any) -> Any:
    """Numba's iterator is the address of the next value, the stop, the step, and a count, left unset."""
    start, stop, step = (builder.extract_value(span, field) for field in range(3))
    iterator = context.get_constant_undef(_RANGE_ITERATOR)
    for field, value in enumerate((cgutils.alloca_once_value(builder, start), stop, step)):
        iterator = builder.insert_value(iterator, value, field)
    return iterator


def _step_range(context: Any, builder: Any, signature: Any, iterator: Any) -> Any:
    address, stop, step = (builder.extract_value(iterator, field) for field in range(3))
    value = builder.load(address)
    builder.store(builder.add(value, step, flags=["nsw"]), address)
    is_below, is_above = (builder.icmp_signed(symbol, value, stop) for symbol in "<>")
    is_valid = builder.select(builder.icmp_signed(">", step, ZERO), is_below, is_above)
    return cgutils.make_anonymous_struct(builder, [value, is_valid])


def _extreme(beats: Any, context: Any, builder: Any, signature: Any, first: Any, second: Any) -> Any:
    """As in Python, the first value stays unless the second beats it."""
    compare = context.get_function(beats, types.boolean(*signature.args))
    return builder.select(compare(builder, (second, first)), second, first)


_EXTREME_FORMS = {key: partial(_extreme, beats) for key, beats in _EXTREMES.items()}
