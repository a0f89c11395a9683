"""Designs and their matrices, without a model around them."""

from fastclf._design.design import Design
from fastclf._design.options import DesignOptions
from fastclf._input.coded import Coded

LINEAR = {"is_linear": True, "intercept": True}


def learn(X, **options):
    return Design.learn(X, DesignOptions(**options))


def spelled_out(matrix):
    return matrix.toarray() if isinstance(matrix, Coded) else matrix
