"""Delayed calls, and their names."""

import functools
from collections.abc import Callable
from typing import Any

import dask
from dask.base import tokenize


def task(function: Callable[..., Any], /, *first: Any, **fixed: Any) -> Any:
    """Dask would take apart the named tuples among its own arguments."""
    return dask.delayed(functools.partial(function, *first, **fixed), traverse=False)


def named(step: str, function: Any, *inputs: Any) -> Any:
    """A `task` on delayed inputs, under a name that they decide, so that it is the same in every graph."""
    return function(*inputs, dask_key_name=f"{step}-{tokenize(*(each.key for each in inputs))}")
