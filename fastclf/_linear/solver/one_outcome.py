"""Levels of the largest category whose rows are all of one class, in an unpenalised fit of two classes.

Each such level is separated. `separation` would find that too, but with a dense direction for each level,
and there may be thousands. Counting finds them all in one pass.
"""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np

from fastclf._core.coded import Coded
from fastclf.kernels._runtime.compile import Array

from .likelihood import Likelihood, Standardiser
from .newton import Stopping
from .objective import Objective
from .separation import DECIDED, Maximum, distance_needed, flat_directions, maximise_limit, spread
from .shared_state import SharedState
from .source import Block


def _class_counts(category: int, slots: int, block: Block) -> tuple[Array]:
    """(slots, 2). Slot 0 is the level that has no term."""
    cells = 2 * (block.matrix.codes[:, category] + 1) + block.codes
    return (np.bincount(cells if block.weights is None else cells[block.weights > 0], None, 2 * slots),)


class OneOutcomeLevels(NamedTuple):
    category: int
    by_slot: Array  # 1 where a level's rows are all of the second class, -1 for the first, and else 0
    signs: Array  # the same for each column of Z. The reference level's stands at the constant
    terms: slice  # of the category, in Z

    @classmethod
    def find(cls, shared: SharedState, objective: Objective) -> Self | None:
        typical = shared.costs.sample_rows
        if shared.outputs > 1 or not isinstance(typical, Coded):
            return None
        category, free = int(typical.layout.widths.argmax()), objective.free[0]
        first, width = 1 + int(typical.layout.starts[category]), int(typical.layout.widths[category])
        terms = slice(first, first + width)
        counts = shared.training.source.total(functools.partial(_class_counts, category, 1 + width))[0]
        is_seen = counts.reshape(-1, 2) > 0
        # The reference level moves by the constant against all the others.
        can_move = np.append(free[0] and free[terms].all(), free[terms])
        by_slot, signs = (1.0 * is_seen[:, 1] - is_seen[:, 0]) * can_move, np.zeros(len(free))
        signs[0], signs[terms] = by_slot[0], by_slot[1:]
        return cls(category, by_slot, signs, terms) if by_slot.any() else None

    def _of_rows(self, block: Block) -> Array:
        return self.by_slot[block.matrix.codes[:, self.category] + 1]

    def _decided(self, block: Block) -> Block:
        offset = DECIDED * self._of_rows(block)[:, None]
        return block._replace(offset=offset if block.offset is None else offset + block.offset)

    def _distance(self, standardiser: Standardiser, direction: Array, theta: Array, block: Block) -> float:
        pieces = block.take(np.flatnonzero(self._of_rows(block))).pieces(len(self.signs))
        return max((distance_needed(standardiser, direction, theta, piece) for piece in pieces), default=0.0)

    def maximise(self, objective: Objective, theta: Array, stopping: Stopping) -> Maximum:
        """Its `unbounded` leaves out the directions of single levels."""
        likelihood, direction = objective.likelihood, self.signs[None].copy()
        direction[0, self.terms] -= self.signs[0]
        free = objective.free & np.append(True, self.signs[1:] == 0)
        remaining = Likelihood(likelihood.source.changed(self._decided), likelihood.standardiser)
        objective = dataclasses.replace(objective, likelihood=remaining, free=free)
        # Without these rows, other terms may have nothing left to determine them.
        flat = spread(flat_directions(remaining.derivatives(theta, True).hessian, free).T, free)
        limit = maximise_limit(objective, flat, theta, stopping)
        distances = likelihood.source.map(
            functools.partial(self._distance, likelihood.standardiser, direction, limit.theta)
        )
        return limit._replace(
            theta=limit.theta + max(distances) * direction, unbounded=np.concatenate([flat, limit.unbounded])
        )
