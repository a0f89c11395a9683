"""Migrations of linear and logistic models."""

from typing import Any

Fields = dict[str, Any]


def upgraded(fitted: Fields, version: int, parameters: Fields) -> Fields:
    return fitted
