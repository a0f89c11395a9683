"""Model files, whole-or-absent writing, and `predict_batches`. These need NumPy alone."""
