"""fastclf's benchmarks. docs/performance.md gives the commands, the method and the results.

    race, sweep -> report       suite (asv)
        |                         |
     contest -> worker            |         one process for each library
        |                         |
     workloads -> jobs -> data  <-+         a job is some work, its contenders and the check of their answers

`draws` races random everyday jobs against scikit-learn, in one process. `scoring` times the command line,
`serving` a model in a server, and `figures` the rest of what the manual quotes. `replay` bounds what 16 cores
could gain.

Nothing else here imports a peer at the top of a module: importing one can slow another down.
"""
