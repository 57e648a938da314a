"""The products of a wide design's rows with each other, which stand in for its far larger Gram matrix."""

import numpy as np

from solvers.design.blocks import Entries, Sparse
from solvers.design.matrix import Design
from solvers.kernels.dense import TILE, add_gram, mirror
from solvers.kernels.lanes import LANES, aligned_zeros
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import need_memory

THIN = 0.02  # the share of all pairs of rows that columns join, below which those pairs are taken one by one


def row_products(design: Design, rows: Ints, weights: Floats) -> Floats:
    """`Z diag(weights) Z'` for these sorted rows, with a weight for each column."""
    for block, at in design.parts:
        if isinstance(block, Sparse) and np.mean((block.lengths / design.n) ** 2) < THIN:
            products, others = _from_pairs(block.take(rows), weights[at]), weights.copy()
            others[at] = 0
            return products + _from_copies(design, rows, others) if others.any() else products
    return _from_copies(design, rows, weights)


def _from_pairs(block: Sparse, weights: Floats) -> Floats:
    """From each two entries that share a column."""
    n, weights = block.entries.matrix.shape[0], weights * block.factor**2
    need_memory(16 * n * n, "the products of the rows")
    transposed = Sparse(Entries(block.entries.by_columns.T), np.zeros(n), np.ones(n))
    products = transposed.gram(np.flatnonzero(weights), weights[weights != 0])
    shifts = block.entries.matrix @ (weights * block.centre) - weights @ block.centre**2 / 2
    products -= shifts
    products -= shifts[:, None]
    return products


def _from_copies(design: Design, rows: Ints, weights: Floats) -> Floats:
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
