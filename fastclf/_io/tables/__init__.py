"""Tables on disk, read and written a batch at a time. These modules need the `cli` extra.

parts          the files that the arguments stand for
formats        opens one file as a `TableFile`: `parquet`, `binary` (Feather, .npy) or `delimited` (CSV)
dataset        all the parts as one table, in `batches` that know each row's file
model_columns  a model's columns of a batch, read as `numbers`, `lists` or `levels`, and their bad cells
writers        batches of results, as CSV or Parquet
"""
