"""Multiplies centred rows by a few directions, in float32, with the scan's tile."""

import numpy as np

from ..._metrics.base import SUMS
from ..._metrics.narrow import for_kernels
from ..._runtime.compile import Array, kernel
from ..._runtime.prefetch import prefetch_ahead
from ..._runtime.simd import aligned_empty, element, put
from ..._runtime.threads import run_tasks
from .pack import Coding, Quantizer, encode_row
from .tile import PANEL_BYTES, TILE_QUERIES, start_tile, step_tile, store_tile

PANEL_DIRECTIONS = PANEL_BYTES // 4  # directions in a panel
PROJECTED_ROWS = 12 * TILE_QUERIES  # that share one read of each panel
_FLOATS = Coding(np.empty(0, np.float32), False, True, 1.0, 0.0, 0.0)


def as_panels(directions: Array) -> Array:
    """From (d, count) to (panels, d, PANEL_DIRECTIONS), padded with zeros."""
    d, count = directions.shape
    panels = aligned_empty((-(-count // PANEL_DIRECTIONS), d, PANEL_DIRECTIONS), np.float32)
    panels[:] = (
        np.pad(directions, [(0, 0), (0, -count % PANEL_DIRECTIONS)])
        .reshape(d, -1, PANEL_DIRECTIONS)
        .transpose(1, 0, 2)
    )
    return panels


@kernel
def _project_block(
    task: int,
    grid: Quantizer,
    coding: Coding,
    panels: Array,
    X: Array,
    rows: Array,
    out: Array,
    lengths: Array,
) -> None:
    d = X.shape[1]
    first, stride = task * PROJECTED_ROWS, -(-d // SUMS) * SUMS
    centred, zeros = np.empty(PROJECTED_ROWS * stride, np.float32), np.zeros(PANEL_DIRECTIONS, np.float32)
    height = min(PROJECTED_ROWS, -(-(len(rows) - first) // TILE_QUERIES) * TILE_QUERIES)
    for i in range(height):
        position = min(first + i, len(rows) - 1)
        prefetch_ahead(X, rows, position)
        put(lengths, first + i, encode_row(grid, coding, X, element(rows, position), centred, i * stride)[0])
    for panel in range(len(panels)):
        for i in range(0, height, TILE_QUERIES):
            tile = start_tile(zeros, 0, zeros, 0)
            for j in range(d):
                tile = step_tile(
                    None, tile, panels, (panel * d + j) * PANEL_DIRECTIONS, centred, i * stride + j, stride
                )
            store_tile(tile, out, (first + i) * out.shape[1] + panel * PANEL_DIRECTIONS, out.shape[1])


def project(grid: Quantizer, panels: Array, X: Array, rows: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """For each of `X[rows]`: the product of its z (see `pack`) with the directions, and the length of z."""
    n, count = len(rows), -(-len(rows) // PROJECTED_ROWS)
    out = np.empty((count * PROJECTED_ROWS, len(panels) * PANEL_DIRECTIONS), np.float32)
    lengths = np.empty(count * PROJECTED_ROWS)
    args = (grid, _FLOATS, panels, for_kernels(X), rows, out, lengths)
    run_tasks(_project_block, count, args, work=n * panels.size / 8, n_jobs=n_jobs)
    return out[:n], lengths[:n]
