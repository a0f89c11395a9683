"""Numba's compiler, without the work that a library of many small routines does not need.

Numba optimises each function twice and makes machine code of it, though a routine only ever runs as a copy
inside its caller. It also searches each function for features that no kernel uses, and counts references to
arguments that the caller keeps alive, and works out the type of the same arithmetic thousands of times.
These are private parts of Numba, so pyproject.toml caps its version.
"""

import operator
from types import CodeType, SimpleNamespace
from typing import Any, ClassVar

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, DefaultPassBuilder
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.extending import _Intrinsic
from numba.core.lowering import Lower
from numba.core.typed_passes import BaseNativeLowering, NativeLowering

from .simd import VectorType

# For `with`, `literally`, `literal_unroll`, `isinstance`, fused array expressions, and reports.
_UNUSED_PASSES = {
    "with_lifting",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "inline_overloads",
    "nopython_rewrites",
    "nopython_supported_feature_validation",
    "annotate_types",
    "dump_parfor_diagnostics",
}
_CLOSURE_PASSES = {"inline_closure_likes", "make_function_op_code_to_jit_function"}
_DELETION_PASS = "ir_legalization"  # marks where each variable dies, to release its reference
_WRAPPER_PREFIX = "_ZN7cpython"  # of the function that unpacks a kernel's arguments


class _KernelLibrary(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith(_WRAPPER_PREFIX):  # long, and no more than calls into Python
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Numba sets up a pass manager even for each declaration. Lighter passes slow searches by 2%."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and not function.name.startswith(_WRAPPER_PREFIX):
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _LinkedLibrary(_KernelLibrary):
    """Code that is only linked into its callers. It is simplified here, optimised there, and never loaded."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)  # there is no loaded code to give an environment

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


def _are_numbers(kinds: Any) -> bool:
    return all(isinstance(kind, types.Number | types.Boolean | VectorType) for kind in kinds)


class _CachedTyping:
    """A typing context that remembers the calls whose signature no compile option can change."""

    _signatures: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        callee = function.typing_key if isinstance(function, types.Function) else None
        is_arithmetic = getattr(callee, "__module__", None) == operator.add.__module__ and _are_numbers(args)
        if keywords or not (is_arithmetic or isinstance(callee, _Intrinsic)):
            return self._context.resolve_function_type(function, args, keywords)
        key = (function, *args)
        if key not in self._signatures:
            self._signatures[key] = self._context.resolve_function_type(function, args, keywords)
        return self._signatures[key]


class _Lowering(Lower):
    def lower_binop(self, result_type: Any, expression: Any, operation: Any) -> Any:
        """Numba types each operation again, up to four times, in case a constant has its own code."""
        signature, context = self.fndesc.calltypes[expression], self.context
        if operation in (operator.pow, operator.ipow) or not _are_numbers(signature.args):
            return super().lower_binop(result_type, expression, operation)
        operands = [
            context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)
            for variable, kind in zip((expression.lhs, expression.rhs), signature.args, strict=True)
        ]
        emit = context.get_function(context.typing_context.resolve_value_type(expression.fn), signature)
        return context.cast(self.builder, emit(self.builder, operands), signature.return_type, result_type)

    def lower_block(self, block: Any) -> None:
        """Numba formats an error message ahead of each instruction."""
        self.pre_block(block)
        for instruction in block.body:
            self.loc = instruction.loc
            self.lower_inst(instruction)
        self.post_block(block)

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        """Unless an array is returned, arguments need no references: they outlive the call."""
        context = self.context
        if isinstance(self.fndesc.restype, types.NoneType | types.Number | types.Boolean):
            context = context.subtarget(enable_nrt=False)
        context.create_cpython_wrapper(self.library, self.fndesc, self.env, self.call_helper, release_gil)


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(BaseNativeLowering):
    _name = f"{__name__}.lowering"
    lowering_class = _Lowering


class KernelCompiler(Compiler):
    """For serial functions that use no Python objects."""

    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        self.state.typingctx = _CachedTyping(self.state.typingctx)
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        skipped = set(_UNUSED_PASSES)
        if not any(isinstance(constant, CodeType) for constant in self.state.func_id.code.co_consts):
            skipped |= _CLOSURE_PASSES
        if not self.state.flags.nrt:
            skipped.add(_DELETION_PASS)
        manager = PassManager("nopython")
        for step, description in DefaultPassBuilder.define_nopython_pipeline(self.state).passes:
            if step.name() not in skipped:
                manager.add_pass(_LoweringPass if step is NativeLowering else step, description)
        manager.finalize()
        return [manager]


class RoutineCompiler(KernelCompiler):
    """For those that Python never calls."""

    library_class = _LinkedLibrary
