"""The limits that Linux's control groups put on this process, as Docker, Kubernetes, systemd and Slurm do.

A limit may be set on the process's own group or on any group above it, and the tightest one holds.
Both versions of the interface are read. Elsewhere, and where none is set, a limit is infinite.
Each is read once, since even small calls ask.
"""

import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []


def _words(path: Path) -> list[str]:
    return [word for line in _lines(path) for word in line.split()]


def _unescaped(path: str) -> str:
    """The table of mounts writes a space, a tab, a newline and a backslash in octal, as `\\040`."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)


def _folders(controller: str) -> Iterator[Path]:
    """Of the process's own groups and those above them, as far up as is mounted."""
    groups = {}  # by controller; version 2 has one group for all, under the empty name
    for line in _lines(PROCESS / "cgroup"):
        _, controllers, group = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), PurePosixPath(group)))
    for line in _lines(PROCESS / "mountinfo"):
        fields = line.split(" ")
        root, mount = _unescaped(fields[3]), Path(_unescaped(fields[4]))
        kind, options = fields[-3], fields[-1].split(",")
        name = "" if kind == "cgroup2" else controller if kind == "cgroup" and controller in options else None
        if name in groups and groups[name].is_relative_to(root):
            own = groups[name].relative_to(root)
            yield from (mount / group for group in (own, *own.parents))


def _amount(words: list[str]) -> float:
    """No limit is written as "max" or as -1."""
    return int(words[0]) if words and words[0].isdecimal() else math.inf


@functools.cache
def memory_bytes() -> float:
    names = ("memory.max", "memory.limit_in_bytes")
    limits = (_amount(_words(folder / name)) for folder in _folders("memory") for name in names)
    return min(limits, default=math.inf)


@functools.cache
def cores() -> float:
    """The processor time allowed, in cores. It may be a fraction."""
    least = math.inf
    for folder in _folders("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        quota_and_period = [word for name in names for word in _words(folder / name)]
        if len(quota_and_period) == 2:
            least = min(least, _amount(quota_and_period) / int(quota_and_period[1]))
    return least
