"""Which rows of an index a search may find."""

import numpy as np

from fastclf.kernels._runtime.compile import Array


class Mask:
    """`allowed` is True for each row that may be found. It never changes."""

    def __init__(self, allowed: Array) -> None:
        self.allowed = np.ascontiguousarray(allowed)
        self.count = int(np.count_nonzero(allowed))
