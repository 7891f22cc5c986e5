"""Numba's compiler, without the work that it would repeat or that kernels do not need.

Numba optimises each function alone, makes machine code of it, and does both again in every caller. Here a
function that Python never calls stays as it was written until a whole kernel is optimised, once.
"""

import copy
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from gpugbdt.compiling.lowering import KernelLowering, type_extreme

_UNUSED_PASSES = {
    untyped_passes.IRProcessing,
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
}
"""These serve closures, array expressions and reference counts, which no kernel has, or repeat others."""


class _KernelLibrary(codegen.JITCodeLibrary):
    """The code of a kernel that Python calls."""

    has_long_wrapper = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            # Unpacking Python's named tuples takes long to optimise, which saves under a microsecond a call.
            if self.has_long_wrapper and function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                # LLVM fits this copy to its callers, so no other code may find it by its name.
                function.linkage = "private"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _CalleeLibrary(_KernelLibrary):
    """The code of a function that Python never calls. Each caller links a copy."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Compiler(compiler.Compiler):
    """Numba makes one of these for each function that it does not find in the cache."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        _announce()
        state = self.state
        if not state.flags.nrt:
            library = _CalleeLibrary if state.flags.no_compile else _KernelLibrary
            state.library = library(state.targetctx.codegen(), library.__name__)
            state.library.enable_object_caching()
            state.library.has_long_wrapper = any(
                isinstance(kind, types.BaseNamedTuple) for kind in state.args
            )
            state.typingctx = state.targetctx.typing_context = copy.copy(state.typingctx)
            state.typingctx.resolve_function_type = _type_call

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        if not self.state.flags.nrt:
            pipeline.passes = [
                (KernelLowering if step is typed_passes.NativeLowering else step, description)
                for step, description in pipeline.passes
                if step not in _UNUSED_PASSES
            ]
        return [pipeline]


def _type_call(function: Any, arguments: Any, keywords: Any) -> Any:
    if keywords or isinstance(function, str):  # These may hold values, which need not be hashable.
        return cpu_target.typing_context.resolve_function_type(function, arguments, keywords)
    return _signature_of(function, *arguments)


@cache
def _signature_of(function: Any, *arguments: Any) -> Any:
    """Numba would try every meaning of an operator again, each time that it meets one."""
    context = cpu_target.typing_context
    return type_extreme(context, function, arguments) or context.resolve_function_type(
        function, arguments, {}
    )


def define_callee(
    function: Callable[..., Any], body: Callable[..., Any], is_inlined: bool, takes: Any = types.Type
) -> None:
    """Let compiled code call `function`, which runs `body` on arguments of the types that it `takes`."""

    @cache
    def compile_for(*arguments: Any) -> Any:
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", is_inlined
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, body, arguments, None, flags, {}, pipeline_class=Compiler)

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            is_taken = not keywords and all(isinstance(argument, takes) for argument in arguments)
            return compile_for(*arguments).signature if is_taken else None

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = compile_for(*signature.args)
        context.add_linking_libs([callee.library])
        result = context.call_internal(builder, callee.fndesc, signature, values)
        if context.enable_nrt:  # The caller will release an array that the callee only borrowed.
            context.nrt.incref(builder, signature.return_type, result)
        return result

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(call)


def is_watched() -> bool:
    """Whether errors go to a terminal or a notebook, and not to a log."""
    stream = sys.stderr
    return stream is not None and (type(stream).__module__.startswith("ipykernel") or stream.isatty())


@cache
def _announce() -> None:
    """Explain the wait, once in a process."""
    with suppress(AttributeError, OSError, ValueError):  # The stream is closed, or is not quite a file.
        if is_watched():
            print("gpugbdt: compiling for this machine. Later runs use a cache.", file=sys.stderr, flush=True)
