"""The neighbour estimators, over the engine in `_search`.

cross_validation -> choice_of_k -.
supervised ----------------------+-> voters -> base -> search, fitting -> _search
unsupervised --------------------------|--------^
                                       `-> voting
"""
