"""The search engine: an index of training rows that finds the nearest of them to each query.

    distances -> traits        a metric's name, and what it supports
    index                      dense_index | sparse_index | precomputed; segments and groups combine them
    dense_index -> planner     picks among routes, by the estimates in `costs`
    routes                     direct, tree, bits; filters and projection scan `codes` of a `space`
    graph                      all rows against themselves, through the codes of a filter

Every route returns the same bits, so the planner's estimates decide only how long an answer takes.
"""
