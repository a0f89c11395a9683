"""The exact distances. A metric is a type, so that each kernel is compiled for just the one it uses.

    base     what every metric provides: `measure`, and `reach` if rows may be discarded unmeasured
    gaps     Euclidean, its square, Manhattan, Chebyshev, Hamming
    powers   Minkowski, with or without weights, and Mahalanobis
    angles   cosine, correlation, the inner product, the haversine
    ratios   Bray-Curtis, Canberra, and the metrics of sets
    staged   the gaps and the angles again, step by step, for kernels that sum several pairs at once
    maps     images of rows, between which a plain norm bounds one of those metrics

docs/exactness.md gives the order of the sums, and derives each bound.
"""
