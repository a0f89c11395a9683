"""How a model turns a table into terms. The rest of fastclf uses `Design`, from `design_of(model)`.

    table -> encoding -> scaling -> expansion by degree -> design matrix
                      -> formula -> scaling ------------->

    options            what the estimator's parameters ask for
    column_statistics  counts and sums of a table, which add up over its batches
    encoding           what was learned of each column: its levels (`categories`), its mean, or its width
    rows               a table matched to an encoding, and read in blocks
    complete_rows      `missing="drop"`

A design matrix is a dense array, a CSR array, or for a table with categories a `Coded`.
"""
