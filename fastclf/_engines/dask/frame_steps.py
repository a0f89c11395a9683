"""A step in the query of a Dask frame, which may take several tasks for each partition.

Dask pairs two collections row for row only if each comes from one source by steps that work partition by
partition. Any others it joins on their index, which repeats in a frame read from several files, so
`from_delayed` would put scores on other rows. `map_partitions` would not, but it makes one task of
each partition, to which every shard would have to travel, and hides from the optimiser what it reads. So the
step is declared as one that works by partition, and becomes its tasks only when Dask lowers the query.
"""

import functools
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise, Elemwise, Expr, Projection, determine_column_projection
from dask.dataframe.dask_expr.io import IO
from dask.delayed import Delayed

from .row_order import REORDERED_SCORES, has_disk_shuffle


@dataclass(frozen=True)
class Step:
    """`build(number, delayed partition)` gives a delayed result, which is like `empty`.

    Dask may ask for the tasks more than once, so `build` must name them by its arguments. With `reads`, the
    result is the partition itself with the columns of `empty` added, and these are all that it must have.
    """

    build: Callable[[int, Any], Any]
    empty: Any
    reads: list[Any] | None = None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __dask_tokenize__(self) -> str:
        """Dask would otherwise hash every shard to name the step."""
        return self.token

    def meta(self, frame: Any) -> Any:
        return self.empty if self.reads is None else frame._meta.assign(**self.empty)


class Stages(Expr):
    _parameters = ("frame", "step")

    @functools.cached_property
    def _meta(self) -> Any:
        return self.step.meta(self.frame)

    def _divisions(self) -> Any:
        return self.frame.divisions

    def _layer(self) -> dict[Any, Any]:
        # The kind of shuffle follows the settings, which may have changed since the step was made.
        if self.step.reads is None and has_disk_shuffle(self.frame):
            raise ValueError(REORDERED_SCORES)
        graph: dict[Any, Any] = {}
        for number in range(self.npartitions):
            last = self.step.build(number, Delayed((self.frame._name, number), {}))
            graph.update(last.dask)
            graph[self._name, number] = last.key
        return graph


class ByPartition(Elemwise):
    """As it works row by row, Dask takes the `head` of the frame once, for both the rows and their scores."""

    _parameters = ("frame", "step")

    @functools.cached_property
    def _meta(self) -> Any:
        return self.step.meta(self.frame)

    @property
    def _projection_columns(self) -> list[Any]:
        """All of them, so that other users of the frame share this copy, and so its partitions."""
        return self.frame.columns

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        """Read only what is wanted later. A narrower copy of a shuffle could have rows in another order."""
        if self.step.reads is None or not isinstance(parent, Projection):
            return None
        if not all(isinstance(each, Blockwise | IO) for each in self.frame.walk()):
            return None
        wanted = determine_column_projection(self, parent, dependents, additional_columns=self.step.reads)
        wanted = wanted if isinstance(wanted, list) else [wanted]
        columns = [name for name in self.frame.columns if name in wanted]
        if columns == self.frame.columns:
            return None
        return type(parent)(ByPartition(self.frame[columns], self.step), *parent.operands[1:])

    def _lower(self) -> Stages:
        return Stages(*self.operands)


def with_step(frame: Any, step: Step) -> Any:
    return new_collection(ByPartition(frame.expr, step))
