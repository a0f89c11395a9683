"""The solver of logistic regression: one Newton loop over any source of rows.

    plan         chooses a fit's methods, by their `costs`
       |
    problem      carries them out. `shared_state` holds what fits of the same rows share
       |
    methods      each chooses a basis, an objective and a `start`
       |             separation, one_outcome and firth build on the same loop
    newton       derivatives, direction, line search, convergence
       |
    objective    adds the penalty, and hands out a curvature: `directions`, `proximal` for a lasso or bounds,
       |         or `matrix_free`. `chosen_columns` and `sparse_softmax` are objectives with their own passes
       |
    likelihood   loss, gradient and Hessian, each in one compiled pass over a block
       |
    source       an array, a sparse matrix, or blocks that are read again for each pass

Coefficients travel as `theta`, of shape (outputs, 1 + terms) with the intercept first. Two classes have one
output, and more have one for each class. Some words of this package:

    Z          [1 | (X - centre) * gain], the standardised columns that the passes see
    pass       one read of all the rows, which is the unit of cost
    extent     the largest magnitude in each column of Z
    reach      a bound, from the extents, on how far a step moves any row's log odds
    borrowed   a curvature from a sample of the rows or from an earlier fit, used until a new one pays
"""
