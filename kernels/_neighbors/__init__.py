"""Exact search: find candidates, measure them exactly (`metrics`), keep the best k (`heap`), `vote`.

    direct   every row
    scan     rows that a low-precision copy cannot rule out:
             pack or project --> tile --> hits --> shortlist --> screen
    tree_*   rows in boxes near the query
    sparse   rows that shared columns favour

Only `metrics` produces a distance. The finders merely discard rows, under the bounds that
docs/exactness.md derives, so all of them return the same bits.
"""
