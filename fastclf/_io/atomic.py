"""Writes a file under another name, and gives it its own only once it is whole."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends without an error.

    A link keeps pointing at the file, and an earlier file passes on its permissions.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must not be replaced
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".fastclf-{uuid.uuid4().hex[:12]}.partial")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
