"""A Gram matrix that is too large to form, kept as its factors."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from solvers.design.blocks import in_lanes
from solvers.kernels import sweeps
from solvers.kernels.lanes import LANES, aligned_zeros
from solvers.kernels.parallel import chunks
from solvers.types.arrays import Floats
from solvers.types.watch import need_square


@dataclass(frozen=True, eq=False)
class FactoredGram:
    """`A'A - Q Q'`, for `A` in compressed columns; `Q` takes out what the intercepts can fit."""

    factors: sweeps.Factors
    height: int

    @classmethod
    def of(cls, a: csc_array, q: Floats) -> "FactoredGram":
        indices = a.indptr.astype(np.int64), a.indices.astype(np.int32, copy=False)
        return cls(sweeps.Factors(*indices, a.data, np.ascontiguousarray(q)), a.shape[0])

    def images(self, b: Floats) -> Floats:
        """`A b` above `Q'b`, for `b` in lanes."""
        out = aligned_zeros(self.height + self.factors.q.shape[1], LANES)
        sweeps.scatter(self.factors, b, out)
        return out

    def formed(self) -> Floats:
        starts, rows, data, q = self.factors
        need_square(len(q))
        a = csc_array((data, rows, starts), shape=(self.height, len(q)))
        if a.nnz > 0.05 * self.height * len(q):
            dense = a.toarray()
            return np.asarray(dense.T @ dense - q @ q.T)
        return np.asarray((a.T @ a).toarray() - q @ q.T)

    def times(self, b: Floats) -> Floats:
        out = np.empty_like(b)
        for part in chunks(slice(0, len(b)), LANES):
            lanes = in_lanes(b[part])
            sweeps.collect(self.factors, self.images(lanes), lanes)
            out[part] = lanes.T[: part.stop - part.start]
        return out
