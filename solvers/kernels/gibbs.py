"""Park and Casella's Gibbs sampler for the Bayesian lasso.

The Laplace prior is a normal one whose variance is drawn too. Given those variances, sigma and the
coefficients are drawn together, which mixes faster than drawing each given the other.
"""

import numpy as np

from solvers.kernels.compile import kernel
from solvers.types.arrays import Floats


@kernel
def sweep(
    x: Floats,
    y: Floats,
    gram: Floats,
    floor: float,
    rate: float,
    normals: Floats,
    uniforms: Floats,
    chi_squares: Floats,
    scales: Floats,
    out: Floats,
) -> tuple[float, float]:
    """Draw a row of `out`, the coefficients and then sigma, for each row of random numbers.

    The residual sum of squares is `floor + |y - x b|^2`. `gram` is `x'x`, or empty if `x` is wide.
    `scales`, the prior deviations over sigma, is the chain's state. Returns the sums of two
    statistics whose expectations are equal at the rate of greatest marginal likelihood.
    """
    r, p = x.shape
    m = p if len(gram) else r
    system, scaled = np.empty((m, m)), np.empty((0 if len(gram) else r, p))
    mean, noise, dual, other = np.empty(p), np.empty(p), np.empty(r), np.empty(r)
    pulls = np.dot(y, x)
    flexibility = energy = 0.0
    for draw in range(len(out)):
        z = normals[draw]
        if len(gram):
            for j in range(p):
                for k in range(p):
                    system[j, k] = scales[j] * gram[j, k] * scales[k]
                mean[j], noise[j] = scales[j] * pulls[j], z[j]
            root = _root_beside_identity(system)
            _forward(root, mean)
            _backward(root, mean)
            _backward(root, noise)
        else:  # Bhattacharya, Chakraborty and Mallick's way, which solves for rows instead of columns.
            for i in range(r):
                total = z[2 * p + i]
                for j in range(p):
                    scaled[i, j] = x[i, j] * scales[j]
                    total += scaled[i, j] * z[j]
                dual[i], other[i] = y[i], total
            root = _root_beside_identity(np.dot(scaled, scaled.T))
            for vector in (dual, other):
                _forward(root, vector)
                _backward(root, vector)
            mean, noise = np.dot(dual, scaled), np.dot(other, scaled)
            for j in range(p):
                noise[j] = z[j] - noise[j]
        size = 0.0
        for j in range(p):
            size += mean[j] * mean[j]
            mean[j] *= scales[j]
            noise[j] *= scales[j]
        squares = floor + size
        for i in range(r):
            residual, moved = y[i], 0.0
            for j in range(p):
                residual -= x[i, j] * mean[j]
                moved += x[i, j] * noise[j]
            squares += residual * residual
            flexibility += moved * moved
        out[draw, p] = sigma = np.sqrt(squares / chi_squares[draw])
        energy += size / (sigma * sigma)
        for j in range(p):
            out[draw, j] = b = mean[j] + sigma * noise[j]
            # One over an inverse Gaussian draw, in a form that does not cancel when b is near zero.
            centre, jump = abs(b) / (rate * sigma), 0.5 * (z[p + j] / rate) ** 2
            far = centre + jump + np.sqrt(jump * (jump + 2 * centre))
            scales[j] = np.sqrt(far if uniforms[draw, j] * (far + centre) <= far else centre * centre / far)
    return flexibility, energy


@kernel
def _root_beside_identity(system: Floats) -> Floats:
    for j in range(len(system)):
        system[j, j] += 1
    # The factor comes in Fortran's order, so its transpose is the upper triangle with contiguous rows.
    return np.ascontiguousarray(np.linalg.cholesky(system).T)


@kernel
def _forward(upper: Floats, vector: Floats) -> None:
    for j in range(len(vector)):
        vector[j] = value = vector[j] / upper[j, j]
        row, rest = upper[j, j + 1 :], vector[j + 1 :]
        for k in range(len(rest)):
            rest[k] -= row[k] * value


@kernel
def _backward(upper: Floats, vector: Floats) -> None:
    for j in range(len(vector) - 1, -1, -1):
        row, rest, total = upper[j, j + 1 :], vector[j + 1 :], vector[j]
        for k in range(len(rest)):
            total -= row[k] * rest[k]
        vector[j] = total / upper[j, j]
