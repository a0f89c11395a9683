"""The files that names, folders and patterns stand for."""

import errno
import functools
import glob
import itertools
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

HIDDEN_ON_WINDOWS = ("thumbs.db", "desktop.ini")
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
UNCOMMITTED = re.compile(r"_temporary$|_impala_insert_staging$|__magic|\.(spark|hive)-staging")
# By what lies in the table's own folder.
TABLE_FORMATS = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json*": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "snapshot/snapshot-[0-9]*": "a Paimon table",
    "ducklake-*.parquet": "a DuckLake table",
    "_spark_metadata": "the output of a Spark stream",
}


class Part(NamedTuple):
    path: Path
    size: int
    keys: dict[str, str | None]  # from the folders named key=value on its path


class PartColumns(NamedTuple):
    """Where a part has the chosen columns: in its file, or in the names of its folders."""

    positions: list[int]  # never none, since the file must still give the number of rows
    keys: dict[int, str]  # by their place among the chosen
    width: int

    def completed(self, table: Any, part: Part) -> Any:
        for place, key in self.keys.items():
            table = table.add_column(
                place, key, pa.repeat(pa.scalar(part.keys[key], pa.string()), len(table))
            )
        return table if table.num_columns == self.width else table.select(range(self.width))


def folder_keys(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in folders)
    return {
        unquote(key): None if text == NO_VALUE else unquote(text)
        for key, is_pair, text in pairs
        if is_pair and key
    }


def _is_marker(name: str) -> bool:
    """Whether a file or folder is hidden, or is a writer's own, like _SUCCESS and _temporary."""
    is_reserved = name.startswith("_") and "=" not in name
    return is_reserved or name.startswith((".", "~$")) or name.lower() in HIDDEN_ON_WINDOWS


def _files_in(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for entry in list(os.scandir(path)):
        if not _is_marker(entry.name):
            yield from _files_in(entry.path) if entry.is_dir() else [entry.path]


def _expanded(argument: Path) -> Iterator[str]:
    if os.path.lexists(argument):
        yield from _files_in(str(argument))
    elif glob.escape(str(argument)) == str(argument):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(argument))
    else:
        spelled_out = set(argument.parts)
        for match in glob.iglob(str(argument), recursive=True):
            if not any(_is_marker(name) for name in Path(match).parts if name not in spelled_out):
                yield from _files_in(match)


def _natural(path: str) -> list[list[Any]]:
    """A key by which part.2 comes before part.10. The name itself settles 01 against 1."""
    return [
        [[int(piece) if k % 2 else piece for k, piece in enumerate(re.split(r"([0-9]+)", name))], name]
        for name in path.split(os.sep)
    ]


def _without_markers(arguments: Sequence[Path]) -> list[Path]:
    """A shell's job/* also gives what reading job/ passes over. Other names are read, whatever they are."""
    named = set(arguments)
    depths = zip(*(argument.parent.parts for argument in arguments), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, depths)))

    @functools.cache
    def is_all_named(folder: Path) -> bool:
        return bool(folder.name) and all(
            folder / name in named for name in os.listdir(folder) if name[0] != "."
        )

    def is_passed_over(argument: Path) -> bool:
        if any(map(UNCOMMITTED.match, argument.parts[shared:])):
            return True
        if len(arguments) == 1 or not (_is_marker(argument.name) and argument.exists()):
            return False
        if argument.is_file() and argument.name.startswith("_") and not argument.suffix:
            return True
        return is_all_named(argument.parent) and not all(_is_marker(other.name) for other in arguments)

    return [argument for argument in arguments if not is_passed_over(argument)]


def _refuse_table_formats(parts: Iterable[Part]) -> None:
    """Their folders also hold the files of earlier versions, and only their logs say which are current."""
    folders = {part.path.parent for part in parts if part.path.suffix == ".parquet"}
    resolved = {folder.resolve() for folder in folders}
    for folder in sorted(resolved.union(*(folder.parents for folder in resolved))):
        for pattern, name in TABLE_FORMATS.items():
            if glob.glob(pattern, root_dir=folder):
                raise ValueError(
                    f"{folder} is {name}, whose files may hold deleted or uncommitted rows. Export its "
                    "current rows to Parquet, or score it in its own engine with fastclf.with_predictions."
                )


def find_parts(arguments: Sequence[Path], is_output: Callable[[Path, os.stat_result], bool]) -> list[Part]:
    """Each once, and without those for which `is_output` holds.

    The arguments keep their order. The files of a folder or a pattern are sorted, with numbers as numbers.
    """
    parts: dict[str, Part] = {}
    for argument in _without_markers(arguments):
        found = {}
        for path in map(Path, sorted(_expanded(argument), key=_natural)):
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise ValueError(f"{path} is not a regular file. Pipes and devices cannot be read.")
            if not is_output(path, status):
                found[os.path.abspath(path)] = Part(path, status.st_size, folder_keys(path.parts[:-1]))
        if not found and not argument.is_file():
            problem = "has no file to read" if argument.is_dir() else "matches no file to read"
            raise ValueError(f"{argument} {problem}. Names that start with . or _ are passed over.")
        parts |= found
    if not parts:
        raise ValueError(f"There is no table to read in {', '.join(map(str, arguments))}.")
    if len(arguments) > 1 or not arguments[0].is_file():  # one named file is only a file
        _refuse_table_formats(parts.values())
    return list(parts.values())


def shared_keys(arguments: Sequence[Path], parts: Sequence[Part]) -> set[str]:
    """The keys of the folders that only lead to the table: those spelled out alike in every argument."""
    spelled_out = [folder_keys(argument.parts).items() for argument in arguments]
    return {key for key, value in parts[0].keys.items() if all((key, value) in keys for keys in spelled_out)}
