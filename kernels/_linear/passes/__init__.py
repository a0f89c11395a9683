"""Passes over the rows of a fit, which sum its loss, gradient and Hessian."""
