"""A disk cache of compiled kernels that never runs stale or damaged code.

Numba's own cache misses changes to a callee in another file, shares one index between racing processes,
and raises when its files are cut or cannot be written. Here each compilation is one self-checking file,
named by a hash of everything that shaped it and written atomically. Any failure is a miss.

There are two kinds of file. Those compiled on the spot are for one exact processor, and hold the bitcode
that a caller inlines. Precompiled ones, in a wheel or from `warmup(levels=...)`, are for a level of
processors and can be called from Python alone, which lets them be a fraction of the size.

The class stands in for the private `Dispatcher._cache`; tests/kernels/test_cache.py guards that contract.
"""

import contextlib
import hashlib
import importlib.resources
import os
import pickle
import platform
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba.core import serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from .instruction_sets import FEATURES, LEVEL, LEVELS, LOADABLE, Level

PACKAGE = Path(__file__).resolve().parents[1]
KERNELS_PACKAGE = __name__.rsplit(".", 2)[0]
SHIPPED = "precompiled"  # the folder of the package that a wheel fills
CHECKSUM_BYTES = hashlib.sha256().digest_size


def _modules(folder: Traversable) -> Iterator[bytes]:
    """The code of each module in a folder or a zip file: its source, or else its bytecode."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir() and entry.name not in ("__pycache__", SHIPPED):
            yield from _modules(entry)
        elif entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()


def _source_hash() -> str:
    if getattr(sys, "frozen", False):  # the modules are inside the program
        program = os.stat(sys.executable)
        code = repr((sys.executable, program.st_mtime_ns, program.st_size)).encode()
    else:
        code = b"".join(_modules(PACKAGE if PACKAGE.is_dir() else importlib.resources.files(KERNELS_PACKAGE)))
    return hashlib.sha256(code).hexdigest()[:16]


# Taken at import, so that it describes the code that is loaded even if the files are then replaced.
FOLDER_NAME = f"fastclf-{_source_hash()}"


def folders() -> list[Path]:
    """Where kernels are looked for. They are saved in the first of these that can be written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, FOLDER_NAME)]
    # Without a home directory "~" stays unexpanded, and would name a folder in the working directory.
    roots = [PACKAGE / "__pycache__", Path(user_cache_dir("fastclf", appauthor=False))]
    return [root / FOLDER_NAME for root in roots if root.is_absolute()]


def shipped_folder() -> Path:
    return PACKAGE / SHIPPED / FOLDER_NAME


def _digest(key: Any, length: int) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:length]


def _toolchain() -> tuple[Any, ...]:
    """All that shapes a kernel's code, but for its source, its signature and the processor."""
    return (
        (numba.__version__, llvmlite.__version__, np.__version__.partition(".")[0]),
        (sys.implementation.cache_tag, getattr(sys, "abiflags", ""), sys.platform, platform.machine()),
        (bool(numba.config.BOUNDSCHECK), str(numba.config.OPT)),
    )


def level_folder_name(level: Level) -> str:
    return f"{level.name}.{_digest(_toolchain(), 12)}"


def level_folders(levels: Iterable[Level]) -> list[Path]:
    """Where the precompiled kernels of these levels are looked for."""
    return [root / level_folder_name(level) for level in levels for root in (shipped_folder(), *folders())]


def _write(folder: Path, name: str, payload: bytes) -> None:
    if folder.parent.parent == PACKAGE and not folder.exists():
        for outdated in folder.parent.glob("fastclf-*"):  # no other version can use this package's folder
            if outdated != folder:
                shutil.rmtree(outdated, ignore_errors=True)
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(hashlib.sha256(payload).digest() + payload)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _save(name: str, payload: bytes) -> bool:
    for folder in folders():
        with contextlib.suppress(OSError):
            _write(folder, name, payload)
            return True
    return False


def can_save() -> bool:
    return _save("writable.note", b"")


def _read(places: list[Path], name: str) -> Iterator[Any]:
    """The contents of each whole file of this name."""
    for folder in places:
        with contextlib.suppress(Exception):  # unpickling can raise anything
            content = (folder / name).read_bytes()
            checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                yield pickle.loads(payload)


def save_note(name: str, value: Any) -> None:
    """Keep a small value for later processes, if there is anywhere to keep it."""
    _save(f"{name}.note", pickle.dumps(value))


def read_note(name: str, default: Any) -> Any:
    return next(_read(folders(), f"{name}.note"), default)


def _rebuild(states: Iterable[Any], context: Any) -> Any:
    for state in states:
        with contextlib.suppress(Exception):  # private parts of Numba, which may have changed
            # Finished code needs only the allocator. Numba's own cache also loads all of
            # the compiler's tables here, which is most of a warm start.
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *state)
    return None


def _for_python_alone(state: Any) -> tuple[Any, list[str]]:
    """A saved compilation without its bitcode, and which of the levels' `gains` it has."""
    (library_name, kind, (machine_code, bitcode)), function, *rest = state
    # Numba learns from the bitcode which symbols the machine code defines.
    names = (function.llvm_func_name, function.llvm_cpython_wrapper_name)
    symbols = binding.parse_assembly("\n".join(f'@"{name}" = global i8 0' for name in names))
    gains = [gain for level in LEVELS.values() for gain in level.gains if gain.encode() in bitcode]
    return ((library_name, kind, (machine_code, symbols.as_bitcode())), function, *rest), gains


class DiskCache(NullCache):
    """The saved compilations of one kernel."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _named(self, signature: Any, *key: Any) -> str:
        return f"{self._name}-{_digest((str(sigutils.normalize_signature(signature)[0]), key), 24)}.bin"

    def _file_name(self, signature: Any, context: Any) -> str:
        layout = (LEVEL.lineage[-1].name, sorted(FEATURES))
        return self._named(signature, context.codegen().magic_tuple(), layout, _toolchain())

    def load_overload(self, signature: Any, context: Any) -> Any:
        return _rebuild(_read(folders(), self._file_name(signature, context)), context)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # holds addresses that are valid in this process alone
            return
        state = result._replace(type_annotation="")._reduce()  # the annotation is large, and slow to print
        _save(self._file_name(signature, result.target_context), serialize.dumps(state))

    def has_any(self) -> bool:
        """Whether the kernel has been saved, for whatever types."""
        places = (*level_folders(LOADABLE), *folders())
        return any(any(folder.glob(f"{self._name}-*.bin")) for folder in places)

    def load_precompiled(self, signature: Any, context: Any) -> Any:
        files = _read(level_folders(LOADABLE), self._named(signature))
        return _rebuild((state for state, _ in files), context)

    def is_precompiled(self, signature: Any) -> bool:
        """Whether this level has the kernel, or has no use for one better than a lower level's."""
        name = self._named(signature)
        return any(_read(level_folders([LEVEL]), name)) or any(
            not set(gains) & set(LEVEL.gains) for _, gains in _read(level_folders(LEVEL.lineage), name)
        )

    def publish(self, signature: Any, context: Any) -> bool:
        """Offer a saved compilation to all processors of this level. The level must be Numba's target."""
        for state in _read(folders(), self._file_name(signature, context)):
            name = f"{level_folder_name(LEVEL)}/{self._named(signature)}"
            return _save(name, serialize.dumps(_for_python_alone(state)))
        return False
