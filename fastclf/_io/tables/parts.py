"""The files that names, folders and patterns stand for."""

import errno
import glob
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

HIDDEN_ON_WINDOWS = ("thumbs.db", "desktop.ini")
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    path: Path
    size: int
    keys: dict[str, str | None]  # from the folders named key=value on its path


class PartColumns(NamedTuple):
    """Where a part has the chosen columns: in its file, or in the names of its folders."""

    positions: list[int]  # never none, since the file must still give the number of rows
    keys: dict[int, str]  # by their place among the chosen
    width: int

    def completed(self, batch: Any, parts: Sequence[Part], counts: Sequence[int]) -> Any:
        """The batch holds `counts` rows of the `parts`, in turn."""
        for place, key in self.keys.items():
            values = pa.array([part.keys[key] for part in parts], pa.string())
            batch = batch.add_column(place, key, values.take(np.repeat(np.arange(len(parts)), counts)))
        return batch if batch.num_columns == self.width else batch.select(range(self.width))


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


def find_parts(arguments: Sequence[Path], is_output: Callable[[Path, os.stat_result], bool]) -> list[Part]:
    """In the order of their paths, each once, and without those for which `is_output` holds."""
    parts: dict[str, Part] = {}
    for argument in arguments:
        # A shell's * also gives the markers.
        if (
            len(arguments) > 1
            and argument.name.startswith("_")
            and argument.is_file()
            and not argument.suffix
        ):
            continue
        found = {}
        for path in map(Path, _expanded(argument)):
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
    return [parts[name] for name in sorted(parts)]


def shared_keys(arguments: Sequence[Path], parts: Sequence[Part]) -> set[str]:
    """The keys of the folders that only lead to the table: those spelled out alike in every argument."""
    spelled_out = [folder_keys(argument.parts).items() for argument in arguments]
    return {key for key, value in parts[0].keys.items() if all((key, value) in keys for keys in spelled_out)}
