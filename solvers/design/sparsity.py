"""When a design is better off without a dense Gram matrix, and its sparse one."""

import numpy as np
from scipy.sparse import csc_array

from solvers.design.blocks import Sparse, arrays
from solvers.design.matrix import Design
from solvers.kernels import sparse
from solvers.kernels.parallel import chunks
from solvers.types.arrays import Floats
from solvers.types.watch import need_memory

MOST_DENSE = 1000  # columns
CACHED = 2000  # coefficients, past which a Gram matrix outgrows the cache and costs more than its size
# How many times a design's entries a dense Gram matrix is worth: if it serves a few steps, or a whole path.
BRIEFLY, ALONG_A_PATH = 2, 7


def dwarfed_by_gram(design: Design, times: float) -> bool:
    return design.p > MOST_DENSE and not design.is_dense and gram_outweighs(design, design.p, times)


def gram_outweighs(design: Design, m: int, times: float) -> bool:
    """Whether a dense Gram matrix of `m` coefficients would have so many `times` the design's entries, or its
    factor take as many times the work of forming and sweeping a sparse one."""
    entries = design.n * design.entries_per_row
    if m * design.p * max(m / CACHED, 1) > times * entries:
        return True
    work = entries * design.entries_per_row + 30 * _even_entries(design)
    return m == design.p and m**3 > 15 * times * work and has_sparse_gram(design)


def has_sparse_gram(design: Design) -> bool:
    """Whether its Gram matrix has hardly more entries than itself, as for categories with many levels."""
    most = 4 * design.n * design.entries_per_row
    if design.is_dense or design.p**2 > 2000 * most:  # Forming it reads a bit for each entry that it lacks.
        return False
    return _even_entries(design) <= most and _most_entries(design) <= most


def sparse_gram(design: Design, weights: Floats) -> tuple[csc_array, Floats, Floats]:
    """`A'WA` and `A'w` for the design's `compressed` columns, and what is to be subtracted from those."""
    need_memory(36 * _most_entries(design), "a sparse Gram matrix")
    ((block, at),) = [part for part in design.parts if isinstance(part[0], Sparse)]
    assert isinstance(block, Sparse)
    shift, others = np.zeros(design.p), np.delete(np.arange(design.p), at)
    shift[at] = block.centre * block.factor
    whole, dense = design.less(-shift), design.select(others)
    mixed = np.zeros((len(others) + 1, design.p))
    for rows in chunks(slice(0, design.n), design.chunk_rows):
        sides = np.vstack([dense.columns(np.arange(rows.start, rows.stop)), np.ones(rows.stop - rows.start)])
        mixed += whole.dots(sides * weights[rows], rows)
        design.release()
    by_columns, by_rows = arrays(block.entries.by_columns), arrays(block.entries.by_rows)
    starts, places, data = sparse.bordered_gram(by_columns, by_rows, weights, block.factor, at, others, mixed)
    return csc_array((data, places, starts), shape=(design.p, design.p)), mixed[-1], shift


def _most_entries(design: Design) -> float:
    """About the most that its Gram matrix can have."""
    more = sum(block.entries.unevenness for block in design.blocks if isinstance(block, Sparse))
    return min(_even_entries(design) + more, design.p**2)


def _even_entries(design: Design) -> float:
    """The same if all rows were equally long: a column meets only those that share one of its rows."""
    each = design.entries_per_row
    return float(sum(np.minimum(block.lengths * each, design.p).sum() for block in design.blocks))
