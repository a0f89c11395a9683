"""Ordinary least squares and ridge regression."""
