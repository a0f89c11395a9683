"""The matrices that least squares and logistic regression share: Gram matrices, and their factors."""
