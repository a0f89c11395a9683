"""Numba's compiler, without the work that a library of many small routines does not need.

The passes are chosen through `pipeline_class`, Numba's documented way to customise its compiler.
`_LinkedLibrary` alone overrides private methods, since a cold start takes half as long again without it.
So pyproject.toml caps Numba's version. No result depends on that class, should a release break it.
"""

from types import CodeType, SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, DefaultPassBuilder
from numba.core.compiler_machinery import PassManager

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


class KernelCompiler(Compiler):
    """For serial functions that use no Python objects."""

    def define_pipelines(self) -> list[Any]:
        skipped = set(_UNUSED_PASSES)
        if not any(isinstance(constant, CodeType) for constant in self.state.func_id.code.co_consts):
            skipped |= _CLOSURE_PASSES
        if not self.state.flags.nrt:
            skipped.add(_DELETION_PASS)
        manager = PassManager("nopython")
        for step, description in DefaultPassBuilder.define_nopython_pipeline(self.state).passes:
            if step.name() not in skipped:
                manager.add_pass(step, description)
        manager.finalize()
        return [manager]


class _LinkedLibrary(JITCodeLibrary):
    """Code that only ever runs as a copy inside its callers. It is optimised there, and is never loaded."""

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


class RoutineCompiler(KernelCompiler):
    """For those that Python never calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
