"""Designs and their matrices, without a model around them."""

from fastclf._core.coded import Coded
from fastclf._data.design.design import Design
from fastclf._data.design.options import DesignOptions

LINEAR = {"is_linear": True, "intercept": True}


def learn(X, **options):
    return Design.learn(X, DesignOptions(**options))


def spelled_out(matrix):
    return matrix.toarray() if isinstance(matrix, Coded) else matrix
