"""Least squares, and what all linear models share."""
