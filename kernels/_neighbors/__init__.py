"""Exact neighbour search: find candidates, measure them exactly, keep the best k, vote.

    find candidates                                   measure      keep    vote
    direct   every row                            \\
    scan     rows that a low-precision copy       |
             (pack, project, tile) cannot rule out  >--> metrics --> heap --> vote
    tree     rows in boxes near the query         |
    sparse   rows that shared columns favour      /

Only `metrics` produces a distance. The finders merely discard rows, under the bounds that
docs/exactness.md derives, so all of them return the same bits.
"""
