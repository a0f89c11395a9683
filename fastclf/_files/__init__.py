"""Model files, and tables read and written a batch at a time.

    sources (Parquet, .npy), delimited (CSV)  ->  cells  ->  model  ->  writers  ->  atomic

`model_file`, `atomic` and `batches` need NumPy alone; the other modules need the `cli` extra.
"""
