"""Cholesky and QR factorisations, and the active-set method that updates one."""
