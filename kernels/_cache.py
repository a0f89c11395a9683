"""A disk cache of compiled kernels that never runs stale or damaged code.

Numba's own cache misses changes to a callee in another file, shares one index between racing processes,
and raises when its files are cut or cannot be written. Here each compilation is one self-checking file,
named by a hash of everything that shaped it and written atomically. Any failure is a miss.

The class stands in for the private `Dispatcher._cache`; tests/kernels/test_cache.py guards that contract.
"""

import contextlib
import hashlib
import importlib.resources
import os
import pickle
import shutil
import sys
import uuid
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

PACKAGE = Path(__file__).resolve().parent
CHECKSUM_BYTES = hashlib.sha256().digest_size


def _modules(folder: Traversable) -> Iterator[bytes]:
    """The code of each module in a folder or a zip file: its source, or else its bytecode."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir() and entry.name != "__pycache__":
            yield from _modules(entry)
        elif entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()


def _source_hash() -> str:
    if getattr(sys, "frozen", False):  # the modules are inside the program
        program = os.stat(sys.executable)
        code = repr((sys.executable, program.st_mtime_ns, program.st_size)).encode()
    else:
        code = b"".join(_modules(PACKAGE if PACKAGE.is_dir() else importlib.resources.files(__package__)))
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


def _write(folder: Path, name: str, content: bytes) -> None:
    if folder.parent.parent == PACKAGE and not folder.exists():
        for outdated in folder.parent.glob("fastclf-*"):  # no other version can use this package's folder
            if outdated != folder:
                shutil.rmtree(outdated, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{uuid.uuid4().hex}.partial"
    try:
        partial.write_bytes(content)
        os.replace(partial, folder / name)
    finally:
        partial.unlink(missing_ok=True)


class DiskCache(NullCache):
    """The saved compilations of one kernel."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, signature: Any, context: Any) -> str:
        key = (
            str(sigutils.normalize_signature(signature)[0]),
            context.codegen().magic_tuple(),
            (numba.config.BOUNDSCHECK, str(numba.config.OPT)),
            (numba.__version__, llvmlite.__version__, np.__version__, sys.implementation.cache_tag),
        )
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.bin"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in folders():
            with contextlib.suppress(OSError):
                content = (folder / name).read_bytes()
                checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    # Finished code needs only the allocator. Numba's own cache also loads all of
                    # the compiler's tables here, which is most of a warm start.
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # holds addresses that are valid in this process alone
            return
        name = self._file_name(signature, result.target_context)
        payload = serialize.dumps(result._reduce())
        for folder in folders():
            with contextlib.suppress(OSError):
                _write(folder, name, hashlib.sha256(payload).digest() + payload)
                return
