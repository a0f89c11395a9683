"""Turns what users pass (arrays, sparse matrices, frames, labels) into what kernels take."""
