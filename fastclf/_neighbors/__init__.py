"""The neighbour estimators, over the engine in `_search`.

unsupervised, supervised, cross_validation -> base -> fitting, search -> _search
                                           -> voting
"""
