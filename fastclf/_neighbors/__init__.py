"""The neighbour estimators, over the engine in `search`.

supervised, cross_validation, unsupervised    the public classes
voters, choice_of_k, voting                   targets, the vote, and choosing k
base, queries, preparing                      searches in blocks, and compiling for them
storing, fitting, numbering, appending        the rows that a model holds, and changes to them
"""
