"""The neighbour estimators, and the index that answers their queries.

    estimators, cross_validation -> base -> index, sparse_index, precomputed -> formulas
                                 -> voting     `-> planner -> routes: direct, tree, filters, projection

Every route returns the same bits, so the planner's estimates decide only how long an answer takes.
"""
