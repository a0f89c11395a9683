"""Many fits at once. `groups`, `screening` and `resampling` are three sources of problems for one loop.

Each reads its rows once, into a `shared.Study`. Threads then take whole fits through the compiled Newton
loop. What that loop does not cover, or gives up on, goes through the estimator's own fit. `outcomes` holds
the results of both.
"""
