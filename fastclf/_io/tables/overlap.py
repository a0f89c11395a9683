"""Lets reading, scoring and writing run side by side, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

SPARE_ITEMS = 1  # so that a thread that finishes finds its next item ready


def overlapped(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """`map(work, items)`, done on other threads while this one fetches the next items.

    At most `threads + SPARE_ITEMS` items are in hand. Closing the generator waits for the work that has
    begun. With no threads, the work is done here.
    """
    if threads == 0:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="fastclf-batches")
    try:
        for future in _submitted(pool, work, items):
            pending.append(future)
            if len(pending) >= threads + SPARE_ITEMS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _submitted(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Future[Result]]:
    """A failure to fetch an item waits for its turn too, so that the first error in the input is raised."""
    try:
        for item in items:
            yield pool.submit(work, item)
    except Exception as error:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        yield failed
