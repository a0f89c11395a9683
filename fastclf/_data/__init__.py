"""From what users pass to the matrix that a model sees.

model      the base of all estimators, which remembers its input's design
design     encodes, scales and expands a table into terms
formula    parses R's notation
input      reads the columns of arrays, frames and records
"""
