"""Races seeded random everyday jobs against scikit-learn: python -m benchmarks.draws

Both sides run in one process with the same arguments, as a user who changes the import would see it.
"""
