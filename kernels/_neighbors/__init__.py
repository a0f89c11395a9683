"""Exact search: find candidates, measure them exactly (`_metrics`), keep the best k (`heap`), `vote`.

    scope            which rows a search may find: a radius, a mask, and each query's own row
    scan/direct      every row: pair by pair, or by `quartet`
    scan/in_place    rows that the tile cannot rule out, reading them as they are
    scan/filtered    rows that a low-precision copy cannot rule out:
                     pack or project --> tile --> hits --> shortlist --> screen
    scan/bitsets     every row, by population count
    graph/           the filtered scan for all rows against themselves: tile --> pairs --> screen
    tree/            rows in the k-d tree's boxes near the query, kept by `small_k` or the heap
    sparse/          rows that share enough columns, found `unindexed` or through an `inverted` index

Only `_metrics` produces a distance. The finders merely discard rows, under the bounds that
docs/exactness.md derives, so all of them return the same bits.
"""
