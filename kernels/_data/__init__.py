"""Kernels that check input and lay it out for the others."""
