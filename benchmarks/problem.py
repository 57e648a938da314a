"""A fitting problem and its solution. The peers' environment imports this too: numpy and scipy only."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

Matrix = Any  # a column-major ndarray or a CSC matrix
ROW_FIELDS = ("y", "weights", "offset", "folds")


@dataclass(frozen=True, eq=False)
class Problem:
    """`method` and `family` are spelled as in a request; lambdas follow the glmnet convention."""

    X: Matrix  # the numeric columns
    y: np.ndarray  # classes are 0, 1, ...
    family: dict[str, Any] = field(default_factory=lambda: {"name": "gaussian"})
    method: dict[str, Any] = field(default_factory=lambda: {"name": "lasso"})
    codes: np.ndarray | None = None  # a column a category, levels 0, 1, ...
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    bounds: tuple[float, float] | None = None  # on every coefficient; may be infinite
    lambdas: np.ndarray = field(default_factory=lambda: np.empty(0))
    folds: np.ndarray | None = None  # 1, 2, ...

    @property
    def l1_ratio(self) -> float:
        return self.method.get("l1_ratio", {"ridge": 0.0, "elastic_net": 0.5}.get(self.method["name"], 1.0))

    @property
    def group_size(self) -> int:
        """Groups are runs of columns, all of one size."""
        return len(next(iter(self.method.get("groups", {"": [0]}).values())))

    @cached_property
    def shares(self) -> np.ndarray:
        """The weights, summing to 1."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return weights / weights.sum()

    @cached_property
    def y_scale(self) -> float:
        """What the glmnet convention divides the ridge term by."""
        if self.family["name"] != "gaussian":
            return 1.0
        y = self.y if self.offset is None else self.y - self.offset
        return float(np.sqrt(self.shares @ (y - self.shares @ y) ** 2))

    @cached_property
    def levels(self) -> list[range]:
        """The levels of each category that get a column: all, or the second of two."""
        counts = [] if self.codes is None else self.codes.max(axis=0) + 1
        return [range(int(count == 2), count) for count in counts]

    @cached_property
    def design(self) -> Matrix:
        """The numeric columns, then the dummies, in the storage that suits their density."""
        if self.codes is None:
            return self.X
        dummies = [
            sparse.eye(levels.stop, format="csr")[codes][:, levels.start :]
            for codes, levels in zip(self.codes.T, self.levels, strict=True)
        ]
        design = sparse.hstack([sparse.csr_matrix(self.X), *dummies], format="csc")
        return design.toarray(order="F") if design.nnz > 0.25 * np.prod(design.shape) else design

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each design column's weighted mean and standard deviation (1 if it is constant)."""
        X, w = self.design, self.shares
        means = X.T @ w
        squares = X.power(2).T @ w if sparse.issparse(X) else np.einsum("ij,ij,i->j", X, X, w)
        variances = squares - means**2
        return means, np.sqrt(np.where(variances > 1e-13 * squares, variances, 1.0))

    @property
    def table_bytes(self) -> int:
        """The size of the float64 table, or of a sparse matrix's triplets."""
        cells = 3 * self.X.nnz if sparse.issparse(self.X) else self.X.size
        return 8 * (cells + len(self.y) + (0 if self.codes is None else self.codes.size))

    def rows(self, index: np.ndarray) -> Self:
        """The same problem, with the same design columns, on some of the rows."""

        def take(matrix: Matrix) -> Matrix:
            return matrix[index] if sparse.issparse(matrix) else matrix.T.take(index, axis=-1).T

        names = [name for name in ("X", "codes", *ROW_FIELDS) if getattr(self, name) is not None]
        subset = replace(self, **{name: take(getattr(self, name)) for name in names})
        subset.__dict__["levels"] = self.levels
        return subset

    def save(self, folder: Path) -> None:
        """Write column-major float64 files and an index, which R reads as easily as numpy does."""
        arrays = {name: getattr(self, name) for name in ("codes", "bounds", "lambdas", *ROW_FIELDS)}
        if sparse.issparse(design := self.design):
            arrays |= {"data": design.data, "indices": design.indices, "indptr": design.indptr}
        else:
            arrays["design"] = design
        shapes = {name: np.shape(array) for name, array in arrays.items() if array is not None}
        for name in shapes:
            np.asarray(arrays[name], dtype=float).T.tofile(folder / name)
        index = {"family": self.family, "method": self.method, "l1_ratio": self.l1_ratio}
        index |= {"shapes": shapes, "shape": design.shape, "n_numeric": self.X.shape[1]}
        (folder / "index.json").write_text(json.dumps(index))

    @classmethod
    def load(cls, folder: Path, *, categories: bool = False) -> Self:
        """Read a saved problem: with dummies in `X`, or with `categories` kept as codes."""
        index = json.loads((folder / "index.json").read_text())
        arrays: dict[str, Any] = {
            name: np.fromfile(folder / name).reshape(shape, order="F")
            for name, shape in index["shapes"].items()
        }
        X, codes = arrays.pop("design", None), arrays.pop("codes", None)
        if X is None:
            positions = (arrays.pop(name).astype(np.int32) for name in ("indices", "indptr"))
            X = sparse.csc_matrix((arrays.pop("data"), *positions), shape=index["shape"])
        if categories and codes is not None:
            X, arrays["codes"] = X[:, : index["n_numeric"]], codes.astype(np.int32)
            X = X.toarray(order="F") if sparse.issparse(X) else X
        return cls(X, family=index["family"], method=index["method"], **arrays)


def numeric_names(problem: Problem) -> list[str]:
    return [f"x{j}" for j in range(problem.X.shape[1])]


def feature_names(problem: Problem) -> list[str]:
    dummies = [f"c{j}[L{level:05}]" for j, levels in enumerate(problem.levels) for level in levels]
    return numeric_names(problem) + dummies


@dataclass(frozen=True)
class Solution:
    """Models in the data's units."""

    lambdas: np.ndarray
    coefficients: np.ndarray  # lambda × (intercept, then the design's columns) × class

    def save(self, folder: Path) -> None:
        """Write the two sizes, the lambdas and the coefficients as one float64 file, as R's side does."""
        parts = (self.coefficients.shape[:2], self.lambdas, self.coefficients.ravel())
        np.concatenate(parts).tofile(folder / "solution")

    @classmethod
    def load(cls, folder: Path) -> Self:
        values = np.fromfile(folder / "solution")
        count, width = values[:2].astype(int)
        return cls(values[2 : 2 + count], values[2 + count :].reshape(count, width, -1))
