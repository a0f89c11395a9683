"""Opens a file in the format that its first bytes show."""

import re
from pathlib import Path

from fastclf._io.model_file import MAGIC

from .binary import Feather, Npy, Parquet
from .header import Layout
from .sources import TableFile
from .text import MAGIC_BYTES

PARQUET_MAGIC = b"PAR1"
BINARY_SUFFIXES = (".parquet", ".pq", ".npy", ".feather", ".arrow")
READABLE = "CSV, Parquet, Feather or .npy"
# By their first bytes, so that none is taken for text in another encoding.
OTHER_FORMATS = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or an archive",
    rb"FEA1": "in version 1 of Feather",
    rb"PARE": "encrypted Parquet",
    rb"\x89HDF": "an HDF5 file",
    rb"ORC[\x00-\x08\n\x11]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"SQLite format 3\x00|(?s:.{8})DUCK": "a database",
    rb"\x80[\x02-\x05]": "a pickle",
    rb'\[?\s*\{\s*"': "JSON",
    MAGIC: "a model file",
}


def first_bytes(path: Path) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(MAGIC_BYTES)


def open_binary(path: Path, start: bytes) -> TableFile | None:
    """None if the file must be text."""
    if start.startswith(PARQUET_MAGIC):
        return Parquet(path)
    if start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return Feather(path, is_stream=start[0] == 0xFF)
    if start.startswith(b"\x93NUMPY"):
        return Npy(path)
    is_plain_text = re.fullmatch(rb"[A-Z]{3}[ -~\t\r\n]*", start)  # a header such as PARENT or ORC
    for magic, kind in OTHER_FORMATS.items():
        if re.match(magic, start) and not is_plain_text:
            raise ValueError(f"{path} is {kind}, which cannot be read. A table must be {READABLE}.")
    if path.suffix.lower() in BINARY_SUFFIXES:
        raise ValueError(f"Cannot read {path}. It does not start as a {path.suffix} file does.")
    return None


def open_source(path: Path, layout: Layout) -> TableFile:
    start = first_bytes(path)
    if source := open_binary(path, start):
        return source
    from .delimited import Delimited  # so that only text waits for DuckDB to load

    return Delimited(path, start, layout)
