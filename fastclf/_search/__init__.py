"""The search engine: an index of training rows that finds the nearest of them to each query.

    distances -> index, sparse_index, precomputed -> planner -> routes: direct, tree, filters, projection

Every route returns the same bits, so the planner's estimates decide only how long an answer takes.
"""
