"""The products of a wide design's rows with each other, which stand in for its far larger Gram matrix."""

import numpy as np

from solvers.design.matrix import Design
from solvers.kernels.dense import TILE, add_gram, mirror
from solvers.kernels.lanes import LANES, aligned_zeros
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import need_memory


def row_products(design: Design, rows: Ints, weights: Floats) -> Floats:
    """`Z diag(weights) Z'` for these sorted rows, with a weight for each column."""
    used, roots = np.flatnonzero(weights), np.sqrt(weights)

    def share(span: slice) -> Floats:
        need_memory(16 * len(rows) * (len(rows) + TILE), "the products of the rows")
        total, chunk = np.zeros((len(rows), len(rows))), aligned_zeros(len(rows), TILE + LANES)
        for part in chunks(span, TILE):
            columns = used[part]
            np.multiply(design.select(columns).columns(rows).T, roots[columns], out=chunk[:, : len(columns)])
            chunk[:, len(columns) : len(columns) + LANES] = 0
            add_gram(chunk, -(-len(columns) // LANES) * LANES, total, 1, 0)
        return total

    products, *others = parallel_map(share, shares(len(used), len(used) * len(rows) ** 2 / 8))
    for other in others:
        products += other
    mirror(products)
    return products
