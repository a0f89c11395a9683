"""The rows of each group, by a counting sort."""

from typing import NamedTuple

import numpy as np

from .._runtime.compile import Array, kernel
from .._runtime.simd import element, put


class Members(NamedTuple):
    """Group g has the members `order[starts[g] : starts[g + 1]]`, in rising order."""

    order: Array
    starts: Array


@kernel
def _counting_sort(codes: Array, members: Members) -> None:
    order, starts = members
    for i in range(len(codes)):
        put(starts, element(codes, i), element(starts, element(codes, i)) + 1)
    for group in range(1, len(starts)):
        put(starts, group, element(starts, group) + element(starts, group - 1))
    for i in range(len(codes) - 1, -1, -1):
        at = element(starts, element(codes, i)) - 1
        put(starts, element(codes, i), at)
        put(order, at, i)


def members_of(codes: Array, groups: int) -> Members:
    """`codes` are from 0 to `groups - 1`."""
    members = Members(np.empty(len(codes), np.int64), np.zeros(groups + 1, np.int64))
    _counting_sort(np.ascontiguousarray(codes, np.int32), members)
    return members
