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
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import numba
import numpy as np
from numba import typeof, types
from numba._dispatcher import compute_fingerprint
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from .cache import DiskCache
from .pipeline import KernelCompiler, RoutineCompiler

Array = np.ndarray[Any, np.dtype[Any]]
Function = Callable[..., Any]
Declared = TypeVar("Declared", bound=Function)

_OPTIONS = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = {**_OPTIONS, "nogil": True, "pipeline_class": KernelCompiler}
_LINKED_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": RoutineCompiler}
_INNER_OPTIONS = {**_LINKED_OPTIONS, "_nrt": False}
_CALLER_OPTIONS = {**_LINKED_OPTIONS, "forceinline": True}

if hasattr(os, "register_at_fork"):  # a child forked in mid-compile would inherit the lock, held for ever
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class CompilerBusyError(Exception):
    """A kernel is missing, another thread is compiling, and the caller chose not to wait."""


_may_wait = ContextVar("may_wait", default=True)


@contextlib.contextmanager
def waiting_for_compiler(may_wait: bool) -> Iterator[None]:
    """Whether this thread meanwhile waits for another's compiling, or raises `CompilerBusyError`."""
    token = _may_wait.set(may_wait)
    try:
        yield
    finally:
        _may_wait.reset(token)


def compiler_is_busy() -> bool:
    """Whether another thread holds Numba's one compiler lock, for our kernels or for the host's."""
    is_free = global_compiler_lock._lock.acquire(blocking=False)
    if is_free:
        global_compiler_lock._lock.release()
    return not is_free


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels are made of intrinsics and cannot run as Python, so NUMBA_DISABLE_JIT is for the host alone."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler keeps most of what it makes, so looking for garbage meanwhile only takes time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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


@contextlib.contextmanager
def _interrupts_kept() -> Iterator[None]:
    """LLVM calls back into Python through ctypes, which drops a Ctrl-C and leaves the compilation broken."""
    if threading.current_thread() is not threading.main_thread():  # only that one is interrupted
        yield
        return
    dropped: list[BaseException] = []
    report = sys.unraisablehook

    def keep(error: Any) -> None:
        if isinstance(error.exc_value, KeyboardInterrupt):
            dropped.append(error.exc_value)
        else:
            report(error)

    sys.unraisablehook = keep
    try:
        yield
    finally:
        sys.unraisablehook = report
        if dropped:
            raise dropped[0] from None


class Kernel:
    """A function compiled once for each combination of dtypes. It takes positional arguments only."""

    def __init__(self, function: Function, **options: Any) -> None:
        functools.update_wrapper(self, function)
        self.name = f"{function.__module__}.{function.__name__}"
        self._dispatcher = _jitted(function, **_KERNEL_OPTIONS | options)
        self._cache = self._dispatcher._cache = DiskCache(self.name)
        self._numba_type_ = types.Dispatcher(self._dispatcher)  # lets compiled code call it
        self._by_fingerprint: dict[bytes, Any] = {}
        self.by_signature: dict[tuple[Any, ...], Any] = {}  # what Python has called
        KERNELS[self.name] = self

    def compiled_for(self, args: tuple[Any, ...]) -> Any:
        """Numba's compile result for arguments like these."""
        fingerprint = compute_fingerprint(args)
        result = self._by_fingerprint.get(fingerprint)
        if result is None:
            signature = tuple(_writable(typeof(arg)) for arg in args)
            if signature not in self.by_signature:
                self._load_or_compile(signature)
            result = self._by_fingerprint[fingerprint] = self.by_signature[signature]
        return result

    def _load_or_compile(self, signature: tuple[Any, ...]) -> None:
        if not _may_wait.get() and compiler_is_busy():
            raise CompilerBusyError(self.name)
        with _jit_enabled(), _collector_paused():
            if signature not in self.by_signature:
                precompiled = self._cache.load_precompiled(signature, self._dispatcher.targetctx)
                self.by_signature[signature] = precompiled or self._compile(signature)

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        with _interrupts_kept():
            self._dispatcher.compile(signature)
        return self._dispatcher.overloads[signature]

    def is_new(self) -> bool:
        """Whether the kernel has never been compiled here, for any types."""
        return not self.by_signature and not self._cache.has_any()

    def precompile(self, signature: tuple[Any, ...]) -> None:
        """Save the kernel for every processor of this level, which must be Numba's target. Nothing runs."""
        context = self._dispatcher.targetctx
        if self._cache.is_precompiled(signature) or self._cache.publish(signature, context):
            return
        with _jit_enabled(), _collector_paused():
            self._compile(signature)
        if not self._cache.publish(signature, context):
            raise OSError(f"{self.name} could not be saved in the kernels' cache.")

    def __call__(self, *args: Any) -> Any:
        return self.compiled_for(args).entry_point(*args)


kernel = Kernel
KERNELS: dict[str, Kernel] = {}


def routine(function: Function) -> Function:
    return _jitted(function, **_INNER_OPTIONS)


def inlined(function: Function) -> Function:
    return _jitted(function, forceinline=True, **_INNER_OPTIONS)


def shared(function: Declared) -> Declared:
    return register_jitable(**_CALLER_OPTIONS)(function)


def spliced(function: Function) -> Function:
    return _jitted(function, inline="always")


def parallel_kernel(function: Function) -> Kernel:
    """Compiling or loading one of these starts Numba's threading layer; `threads` holds the only one."""
    return Kernel(function, parallel=True, pipeline_class=Compiler)


def borrowing_kernel(function: Function) -> Kernel:
    """A kernel that cannot allocate. It counts no references to its arguments, and so compiles sooner."""
    return Kernel(function, _nrt=False)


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

    options = {**_INNER_OPTIONS, "forceinline": True}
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
