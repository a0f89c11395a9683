"""Arrays that grow at a cost in proportion to what is added."""

import numpy as np

from fastclf.kernels._runtime.compile import Array


class Appender:
    """Keeps room after a model's arrays. It writes only past what it has handed out, which readers hold."""

    def __init__(self) -> None:
        self._latest: dict[str, Array] = {}  # each is the start of its buffer

    def append(self, name: str, values: Array, more: Array, axis: int = 0) -> Array:
        """`values`, which stays as it is, and then `more`."""
        n, before = values.shape[axis], (slice(None),) * axis
        total = n + more.shape[axis]
        buffer = values.base if self._latest.pop(name, None) is values else None
        if buffer is None or buffer.shape[axis] < total:
            buffer = np.empty(
                (*values.shape[:axis], total + n // 2 + 16, *values.shape[axis + 1 :]), values.dtype
            )
            buffer[(*before, slice(n))] = values
        buffer[(*before, slice(n, total))] = more
        self._latest[name] = longer = buffer[(*before, slice(total))]
        return longer

    def keeping(self, *names: str) -> "Appender":
        """One that has let go of the other arrays. It takes over the room after these."""
        fewer = Appender()
        fewer._latest = {name: self._latest.pop(name) for name in names if name in self._latest}
        return fewer
