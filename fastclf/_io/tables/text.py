"""A text file's characters, whatever compressed or encoded them."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

ENCODING_HINT = "Name its encoding, such as --encoding cp1252 for Windows, or utf-16 for 'Unicode text'."
MAGIC_BYTES = 16  # enough to tell the formats apart
# By the first bytes. Each verifies its format's checksum as it reads.
DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    # Zstandard may start with a frame to skip, as pzstd writes.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda file: pa.CompressedInputStream(file, "zstd"),
}


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """Unpacked as they are read, if the file is compressed."""
    with open(path, "rb") as file:
        start = file.peek(MAGIC_BYTES)
        try:
            yield next(
                (unpack(file) for magic, unpack in DECOMPRESSORS.items() if re.match(magic, start)), file
            )
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):  # the system's complaint, such as a failing disk
                raise
            raise ValueError(f"Cannot read {path}. It is cut short or corrupt: {error}") from None


@contextlib.contextmanager
def open_text(path: Path, encoding: str | None, newline: str | None = None) -> Iterator[IO[str]]:
    """UTF-8 unless an encoding is given. `newline` is as for `open`."""
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding or "utf-8-sig", newline=newline) as text:
        try:
            yield text
        except UnicodeError:
            raise ValueError(f"{path} is not {encoding or 'UTF-8'} text. {ENCODING_HINT}") from None
