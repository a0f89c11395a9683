"""Tables on disk, read and written a batch at a time. These modules need the `cli` extra.

parts      the files that the arguments stand for
formats    opens one file as a `TableFile`: `binary` (Parquet, Feather, .npy) or `delimited` (CSV)
dataset    all the parts as one table, in `batches` that know each row's file
columns    a model's columns of a batch, each read by one of `cells`, and what is wrong with bad cells
writers    batches of results, as CSV or Parquet
"""
