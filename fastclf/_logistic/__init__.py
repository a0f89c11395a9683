"""Logistic regression: one Newton loop over any source of rows.

    estimator, cross_validation     parameters, input and warnings
       |
    problem      chooses the basis and the start, and the method that suits the size and the penalty
       |             separation, firth, profile and inference build on the same loop
    newton       derivatives, direction, line search, convergence
       |
    objective    adds the penalty, and hands out a curvature: `directions`, or `wide` for no Hessian
       |
    likelihood   loss, gradient and Hessian, each in one compiled pass over a block
       |
    source       an array, a sparse matrix, or blocks that are read again for each pass

Coefficients travel as `theta`, of shape (outputs, 1 + terms) with the intercept first. Two classes have one
output, and more have one for each class.
"""
