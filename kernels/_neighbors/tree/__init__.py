"""The k-d tree."""
