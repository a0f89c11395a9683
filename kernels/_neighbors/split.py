"""How one search is cut into tasks: by blocks of queries, and by parts of the rows when queries are few."""

from typing import Any, NamedTuple

from .._runtime.compile import Kernel, inlined
from .._runtime.threads import MIN_PARALLEL_WORK, run_tasks, thread_count
from .heap import Best, empty_best, merge_parts
from .scope import Scope

TASK_CYCLES = 60_000_000  # about 20 ms
TASKS_PER_THREAD = 8  # so that the last task is a small share of a thread's time
MIN_PART_CYCLES = 150_000  # a part must be worth a heap of its own
MIN_PART_ROWS_PER_NEIGHBOR = 256


class Split(NamedTuple):
    block: int  # queries in a task
    parts: int
    scope: Scope


@inlined
def task_share(split: Split, task: int, queries: int, rows: int) -> tuple[int, int, int, int, int]:
    """(first query, stop query, first row, stop row, what to add to a query to find its heap)"""
    block, part = task // split.parts, task % split.parts
    first = block * split.block
    stop = min(queries, first + split.block)
    return first, stop, rows * part // split.parts, rows * (part + 1) // split.parts, part * queries


def plan_split(
    best: Best, rows: int, scope: Scope, cycles: float, blocks: tuple[int, int], n_jobs: int | None
) -> Split:
    """`cycles` is the cost of one query, and `blocks` the (multiple, largest size) of a block."""
    queries, k = best.rows.shape
    multiple, largest = blocks
    threads = thread_count(n_jobs) if queries * cycles >= MIN_PARALLEL_WORK else 1
    # Below a third of the largest block, reading the rows would cost more than comparing them.
    block = max(
        1, largest / 3, min(largest, 3 * TASK_CYCLES / cycles, queries / (threads * TASKS_PER_THREAD))
    )
    count = -(-queries // int(block))
    most_parts = int(rows * scope.share) // (MIN_PART_ROWS_PER_NEIGHBOR * k)
    if queries >= threads * (largest / 3 if most_parts >= threads else 4 * multiple):
        count = -(-count // threads) * threads
    block = multiple * -(-queries // (count * multiple))
    count, task_cycles = -(-queries // block), min(block, queries) * cycles
    parts = max(min(threads // count, task_cycles / MIN_PART_CYCLES), task_cycles / (4 * TASK_CYCLES))
    return Split(block, max(1, min(int(parts), most_parts)), scope)


def run_search(
    task: Kernel, split: Split, args: tuple[Any, ...], best: Best, cycles: float, n_jobs: int | None
) -> None:
    """Run `task(index, split, *args, heaps)` over the split, and leave the merged answer in `best`."""
    queries, k = best.rows.shape
    heaps = best if split.parts == 1 else empty_best(split.parts * queries, k)
    count = split.parts * -(-queries // split.block)
    run_tasks(task, count, (split, *args, heaps), work=queries * cycles, n_jobs=n_jobs)
    if split.parts > 1:
        merge_parts(heaps, split.scope.radius, best)
