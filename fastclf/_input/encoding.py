"""The pickle of a pipeline from `select_features` names this class by its module, so it stays here."""

from typing import NamedTuple


class Source(NamedTuple):
    """The wider table from which the pipeline picks its columns."""

    n_columns: int
    positions: list[int]
