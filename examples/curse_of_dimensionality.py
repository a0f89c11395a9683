"""A cube that holds a share f of uniform points in D dimensions has edge f^(1/D): it is soon not local."""

import numpy as np

import fastclf

ROWS, SHARE = 50_000, 0.01
rng = np.random.default_rng(0)

edges = {}
print(f"The edge of the cube about the centre of the unit cube that holds {SHARE:.0%} of {ROWS:,} points\n")
print("  D  measured  f^(1/D)")
for dimensions in (1, 2, 3, 5, 10, 20, 50, 100):
    # Under the Chebyshev distance a neighbourhood is a cube, whose edge is twice the farthest distance.
    model = fastclf.NearestNeighbors(n_neighbors=round(SHARE * ROWS), metric="chebyshev")
    distances, _ = model.fit(rng.random((ROWS, dimensions))).kneighbors(np.full((1, dimensions), 0.5))
    edges[dimensions] = 2 * distances[0, -1]
    print(f"{dimensions:3}  {edges[dimensions]:8.3f}  {SHARE ** (1 / dimensions):7.3f}")
