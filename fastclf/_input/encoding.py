"""Pipelines that `select_features` made in format 1 name this place in their pickles."""

from .._design.training_table import ColumnChoice as Source

__all__ = ["Source"]
