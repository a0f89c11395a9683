"""Model formulas in R's notation. No part of one is ever run as Python.

    parsing       text -> terms, each a product of factors
    expressions   the arithmetic inside a factor, as a tree that is data
    writing       terms -> text, for feature selection
    splines       natural cubic splines, as R's `ns`

`_design/formula.py` resolves the terms against a table's columns, and builds their matrix.
"""
