"""Quickselect, without a branch that depends on a value."""

from .compile import Array, routine
from .simd import element, put


@routine
def select_rank(values: Array, count: int, rank: int) -> float:
    """The value that sorting `values[:count]` would put at `rank`. The values are overwritten."""
    seed = count
    while True:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        pivot = element(values, (seed * count) >> 31)
        below = above = 0
        for at in range(count):
            below += element(values, at) < pivot
            above += element(values, at) > pivot
        if below <= rank < count - above:
            return pivot
        side, kept = 1 if rank < below else -1, 0
        if side < 0:
            rank -= count - above
        for at in range(count):
            value = element(values, at)
            put(values, kept, value)
            kept += side * value < side * pivot
        count = kept
