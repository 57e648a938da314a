"""Products have a form for each size of registers, and a machine runs only one of them by itself."""

import os
import subprocess
import sys

OTHER_FORM = """
import numpy as np
from solvers.kernels import lanes
lanes.WIDE = not lanes.WIDE
from solvers.design.matrix import Design

random = np.random.default_rng(0)
for p, n, count in [(1, 3, 1), (7, 37, 3), (18, 1101, 9)]:
    X, r, b = (random.normal(size=shape) for shape in [(p, n), (count, n), (count, p)])
    design, Z = Design.of(X).standardized(X[:, 0], np.full(p, 2.0)), 2 * (X - X[:, :1])
    np.testing.assert_allclose(design.dots(r), r @ Z.T, atol=1e-10)
    np.testing.assert_allclose(design.times(b), b @ Z, atol=1e-10)
    np.testing.assert_allclose(design.gram(np.arange(n), np.ones(n), ones=False), Z @ Z.T, atol=1e-9)
    rough, norms, errors = design.rough_dots(r)
    assert (np.abs(rough - r @ Z.T) <= np.outer(norms, errors)).all()
"""


def test_the_other_form_gives_the_same_products(tmp_path, pytestconfig):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", OTHER_FORM], env=settings, cwd=pytestconfig.rootpath, check=True)
