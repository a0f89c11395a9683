"""Opens a file in the format that its first bytes show.

To add a format, write its reader and name it in `BINARY_FORMATS`, `BINARY_SUFFIXES` and `READABLE`.
"""

import functools
import re
from collections.abc import Callable
from pathlib import Path

from fastclf._io.model_file import MAGIC

from .binary import Feather, Npy
from .delimited import Delimited
from .header import Layout
from .parquet import Parquet
from .sources import TableFile
from .text import MAGIC_BYTES

# A pattern for the first bytes, and the reader. Any other file is taken for delimited text.
BINARY_FORMATS: dict[bytes, Callable[[Path], TableFile]] = {
    rb"PAR1": Parquet,
    rb"ARROW1\0\0": functools.partial(Feather, is_stream=False),
    rb"\xff\xff\xff\xff": functools.partial(Feather, is_stream=True),
    rb"\x93NUMPY": Npy,
}
BINARY_SUFFIXES = (".parquet", ".pq", ".npy", ".feather", ".arrow")
READABLE = "CSV, Parquet, Feather or .npy"
# These are refused by name, so that none is taken for text in another encoding.
OTHER_FORMATS = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or an archive",
    rb"FEA1": "in version 1 of Feather",
    rb"PARE": "encrypted Parquet",
    rb"\x89HDF": "an HDF5 file",
    rb"ORC[\x00-\x08\n\x11]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"SQLite format 3\x00|(?s:.{8})DUCK": "a database",
    rb"\x80[\x02-\x05]": "a pickle",
    re.escape(MAGIC): "a model file",
}
JSON = rb'\[?\s*\{\s*"'
# A header may start with PAR1 or PARENT. It has no control character but tabs, line ends and Hive's \x01.
HEADER = rb"[ -~]{3}[^\0\x02-\x08\x0e-\x1e]*"


def first_bytes(path: Path) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(MAGIC_BYTES)


def open_source(path: Path, layout: Layout, like: TableFile | None = None) -> TableFile:
    """`like` is another part of the same table."""
    start = first_bytes(path)
    other = "JSON" if re.match(JSON, start) else None
    if not re.fullmatch(HEADER, start):
        for magic, reader in BINARY_FORMATS.items():
            if re.match(magic, start):
                return reader(path)
        other = next((kind for magic, kind in OTHER_FORMATS.items() if re.match(magic, start)), other)
    if other:
        raise ValueError(f"{path} is {other}, which cannot be read. A table must be {READABLE}.")
    if path.suffix.lower() in BINARY_SUFFIXES:
        raise ValueError(f"Cannot read {path}. It does not start as a {path.suffix} file does.")
    return Delimited(path, layout, like)
