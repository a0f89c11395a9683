"""Exact search: find candidates, measure them exactly (`metrics`), keep the best k (`heap`), `vote`.

    direct   every row: pair by pair, or by `leaf` or `quartet`
    in_place rows that the tile cannot rule out, reading them as they are
    scan     rows that a low-precision copy cannot rule out:
             pack or project --> tile --> hits --> shortlist --> screen
    graph    the same for all rows against themselves, less the tiles that `tile_pruning` skips:
             tile --> pairs --> screen
    tree_*   rows in the k-d tree's boxes near the query, kept by `small_k` or the heap
    sparse   rows that share enough columns, found by `sparse_scan` or through an `inverted` index
    bitsets  every row, by population count

Only `metrics` produces a distance. The finders merely discard rows, under the bounds that
docs/exactness.md derives, so all of them return the same bits.
"""
