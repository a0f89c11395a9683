"""The compile options of every kernel. Nothing compiles until its first call.

`@kernel`   is called from Python (or from other compiled code), may allocate, and is cached on disk.
`@routine`  is called from compiled code only. It cannot allocate, so passing it arrays costs nothing.
`@inlined`  is a routine that always becomes part of its caller, as one that takes vectors must.
`@shared`   is plain Python that compiled code can call too, so that a driver and its tasks agree on a size.
`@spliced`  is pasted into its caller's source. Otherwise each level of calls compiles a large callee anew.
`@by_type`  is a routine whose body is chosen at compile time, by the type of its first argument.
`@chosen_by_types` and `@when_compiled` let a user's compiled code into `fastclf.backend`.

No fast-math flag is ever set, even under a caller that has them: sums run in the order they are written,
and a multiply-add is fused only where the code says `fma`.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numba
import numpy as np
from numba import typeof, types
from numba._dispatcher import compute_fingerprint
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from ._cache import DiskCache

Array = np.ndarray[Any, np.dtype[Any]]
Function = Callable[..., Any]
Declared = TypeVar("Declared", bound=Function)

_OPTIONS = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False}
_CALLER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}

if hasattr(os, "register_at_fork"):  # a child forked in mid-compile would inherit the lock, held for ever
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels are made of intrinsics and cannot run as Python, so NUMBA_DISABLE_JIT is for the host alone."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def _jitted(function: Function, **options: Any) -> Any:
    with _jit_enabled():
        return numba.njit(**options)(function)


def _writable(numba_type: Any) -> Any:
    """The type with read-only flags dropped, so that mapped arrays share the code of ordinary ones."""
    if isinstance(numba_type, types.Array):
        return numba_type.copy(readonly=False)
    if isinstance(numba_type, types.BaseTuple):
        members = [_writable(member) for member in numba_type]
        return types.BaseTuple.from_types(members, getattr(numba_type, "instance_class", None))
    return numba_type


class Kernel:
    """A function compiled once for each combination of dtypes. It takes positional arguments only."""

    def __init__(self, function: Function) -> None:
        functools.update_wrapper(self, function)
        self._dispatcher = _jitted(function, nogil=True, **_OPTIONS)
        self._dispatcher._cache = DiskCache(f"{function.__module__}.{function.__name__}")
        self._numba_type_ = types.Dispatcher(self._dispatcher)  # lets compiled code call it
        self._results: dict[bytes, Any] = {}

    def compiled_for(self, args: tuple[Any, ...]) -> Any:
        """Numba's compile result for arguments like these."""
        fingerprint = compute_fingerprint(args)
        result = self._results.get(fingerprint)
        if result is None:
            signature = tuple(_writable(typeof(arg)) for arg in args)
            with _jit_enabled():
                self._dispatcher.compile(signature)
            result = self._results[fingerprint] = self._dispatcher.overloads[signature]
        return result

    def __call__(self, *args: Any) -> Any:
        return self.compiled_for(args).entry_point(*args)


kernel = Kernel


def routine(function: Function) -> Function:
    return _jitted(function, **_INNER_OPTIONS)


def inlined(function: Function) -> Function:
    return _jitted(function, forceinline=True, **_INNER_OPTIONS)


def shared(function: Declared) -> Declared:
    return register_jitable(**_CALLER_OPTIONS)(function)


def spliced(function: Function) -> Function:
    return _jitted(function, inline="always")


def parallel_driver(function: Function) -> Function:
    """Compiling one of these starts Numba's threading layer; `_threads` holds the only one."""
    dispatcher = _jitted(function, parallel=True, nogil=True, **_OPTIONS)
    dispatcher._cache = DiskCache(function.__name__)
    return dispatcher


def by_type(declaration: Function) -> Any:
    """Like `functools.singledispatch`, for compiled code: `@declaration.register(SomeNamedTuple, ...)`.

    The declaration's own body serves the types that have no other. Bodies repeat its argument names.
    """
    bodies: dict[type | None, Function] = {}

    def register(*classes: type) -> Callable[[Function], None]:
        return lambda body: bodies.update(dict.fromkeys(classes, body))

    @functools.wraps(declaration)
    def choose(*arg_types: Any) -> Function:
        return bodies.get(getattr(arg_types[0], "instance_class", None), declaration)

    options = {**_OPTIONS, "_nrt": False, "forceinline": True}
    overload(declaration, jit_options=options, strict=False)(choose)
    declaration.register = register  # type: ignore[attr-defined]
    return declaration


def chosen_by_types(choose: Function) -> Function:
    """A function for compiled code only. `choose` takes the types of its arguments and returns its body."""

    @functools.wraps(choose)
    def declaration(*args: Any) -> Any:
        raise TypeError(f"{choose.__name__} can be called from compiled code only.")

    overload(declaration, jit_options=_CALLER_OPTIONS, strict=False, prefer_literal=True)(choose)
    return declaration


def when_compiled(body: Function) -> Callable[[Declared], Declared]:
    """Let compiled code call a Python function, and get `body`, which has the same arguments."""

    def register(function: Declared) -> Declared:
        choose = functools.wraps(function)(lambda *_, **__: body)
        overload(function, jit_options=_CALLER_OPTIONS, strict=False, prefer_literal=True)(choose)
        return function

    return register
