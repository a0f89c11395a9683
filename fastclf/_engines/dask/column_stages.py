"""A column of a Dask frame that takes several tasks for each partition, and still lines up with its frame.

Dask pairs two collections row for row only if each comes from one source by steps that work partition by
partition. Any others it joins on their index, which repeats in a frame read from several files, so
`from_delayed` would put scores on other rows. `map_partitions` would not, but it makes one task of
each partition, to which every shard would have to travel. So the step is declared as one that works by
partition, and becomes its tasks only when Dask lowers the query.
"""

import uuid
from collections.abc import Callable
from typing import Any

from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise, Expr
from dask.delayed import Delayed


class _Recipe:
    """Hides its contents from Dask, which would otherwise hash every shard to name the step."""

    def __init__(self, build: Callable[[int, Any], Any], meta: Any) -> None:
        self.build, self.meta, self._token = build, meta, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token


class Stages(Expr):
    _parameters = ("frame", "recipe")

    @property
    def _meta(self) -> Any:
        return self.recipe.meta

    def _divisions(self) -> Any:
        return self.frame.divisions

    def _layer(self) -> dict[Any, Any]:
        graph: dict[Any, Any] = {}
        for number in range(self.npartitions):
            last = self.recipe.build(number, Delayed((self.frame._name, number), {}))
            graph.update(last.dask)
            graph[self._name, number] = last.key
        return graph


class ByPartition(Blockwise):
    _parameters = ("frame", "recipe")

    @property
    def _meta(self) -> Any:
        return self.recipe.meta

    def _lower(self) -> Stages:
        return Stages(*self.operands)


def map_in_stages(build: Callable[[int, Any], Any], frame: Any, meta: Any) -> Any:
    """Like `frame.map_partitions`, for a `build(number, delayed partition)` that gives a delayed result.

    Dask may ask for the tasks more than once, so `build` must name them by its arguments.
    """
    return new_collection(ByPartition(frame.expr, _Recipe(build, meta)))
