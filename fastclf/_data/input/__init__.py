"""Reads frames and records as labelled columns, whichever library made them."""
