"""Numba's compiler, without the work that a library of many small routines does not need.

Numba optimises each function twice and makes machine code of it, though a routine only ever runs as a copy
inside its caller. tests/kernels/test_cache.py guards the private methods that are overridden here.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkedLibrary(JITCodeLibrary):
    """Code that is only linked into its callers. It is optimised as a module, and never loaded."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)  # there is no loaded code to give an environment

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class RoutineCompiler(Compiler):
    """For functions that Python never calls, and that use no Python objects."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
