"""Codes written out as columns of 0 and 1, for the categories that are too small to gain from codes."""

from .._runtime.compile import Array, kernel


@kernel
def spread_indicators(numbers: Array, codes: Array, columns: Array, starts: Array, out: Array) -> None:
    """Column j of `numbers` goes to columns[j]. Category c starts at starts[c], unless that is negative."""
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = 0
        for j in range(len(columns)):
            out[i, columns[j]] = numbers[i, j]
        for c in range(len(starts)):
            if starts[c] >= 0 and codes[i, c] >= 0:
                out[i, starts[c] + codes[i, c]] = 1
