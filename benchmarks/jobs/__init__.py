"""A job is one kind of work on one source of data: how each contender does it, and what a right answer is.

A contender is named by its library, then by a variant: "scikit-learn Newton". `ours` and `peer` do the
imports and any preparation that is not timed, and return the function that is.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from .. import machine
from ..data import Data

OURS = "fastclf"

Run = Callable[[], Any]


def library(contender: str) -> str:
    return contender.partition(" ")[0]


def sklearn_style(contender: str, module: str, name: str) -> Any:
    """A class of scikit-learn, or its twin in Intel's extension."""
    package = {"scikit-learn": "sklearn", "intelex": "sklearnex"}[library(contender)]
    return getattr(importlib.import_module(f"{package}.{module}"), name)


@dataclass(frozen=True)
class Job:
    source: Any
    leaner_than: ClassVar[str | None] = None  # a peer that must need more memory than fastclf
    is_process: ClassVar[bool] = False  # whether a run starts a process, whose memory is its own
    has_own_threads: ClassVar[bool] = True  # or is run by those of an engine, which a replay cannot see
    prefers_right_peers: ClassVar[bool] = False  # whether a wrong peer counts only if no peer is right

    def ours(self, data: Data, **options: Any) -> Run:
        """Through the public API, with default arguments but for `options`."""
        raise NotImplementedError

    def peer(self, name: str, data: Data) -> Run:
        raise NotImplementedError

    def digest(self, answer: Any) -> Any:
        """The part of a run's result that `faults` needs."""
        return answer

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        """What is wrong, for each contender whose answer is. The check uses no contender's code."""
        raise NotImplementedError

    def limit(self, data: Data) -> machine.Limit | None:
        """None where no simple operation says how fast the job could be."""
        return machine.one_read(data.X)
