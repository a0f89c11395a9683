"""Tables on disk, read and written a batch at a time. These modules need the `cli` extra.

sources (Parquet, .npy), delimited (CSV)  ->  cells  ->  model  ->  writers
"""
