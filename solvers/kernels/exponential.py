"""The exponential and the logarithm without branches, so that loops over them vectorize.

Numba calls the C library for each number, and so does numpy without AVX-512: that takes five times as long.
They are within three units in the last place.
"""

import math

import numpy as np

from solvers.kernels.compile import formula, kernel
from solvers.types.arrays import Floats

_LN2 = 6.93147180369123816490e-01, 1.90821492927058770002e-10  # The first times any exponent is exact.
_WHOLE = 1.5 * 2.0**52  # Adding it rounds to a whole number, which then stands in the lowest bits.
_WHOLE_BITS = int(np.float64(_WHOLE).view(np.int64))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 1, -2))


def exponentials(x: Floats) -> Floats:
    """Of each entry."""
    out = np.array(x, np.float64, order="C")
    _exponentiate(out.reshape(-1))
    return out


@kernel
def _exponentiate(x: Floats) -> None:
    for i in range(len(x)):
        x[i] = exp(x[i])


@formula
def exp(x: float) -> float:
    x = -746.0 if x < -746.0 else 710.0 if x > 710.0 else x
    shifted = x * (1 / math.log(2)) + _WHOLE
    k = shifted - _WHOLE
    r = x - k * _LN2[0] - k * _LN2[1]
    # In two factors, 2^k can overflow and underflow as the result should.
    exponent = np.float64(shifted).view(np.int64) - _WHOLE_BITS + 2046
    first = np.int64(np.uint64(exponent) >> np.uint64(1))
    return (1 + (r + r * r * _polynomial(_EXP_SERIES, r))) * _scale(first) * _scale(exponent - first)


@formula
def log_one_plus(x: float) -> float:
    """For `x` from zero up."""
    bits = np.float64(1 + x).view(np.int64)
    exponent = np.int64(np.uint64(bits - _ROOT_HALF_BITS) >> np.uint64(52))
    k = np.int64(_WHOLE_BITS + exponent).view(np.float64) - _WHOLE
    f = np.int64(bits - (exponent << 52)).view(np.float64) - 1 if exponent else x
    s = f / (2 + f)  # The logarithm of 1 + f is twice its inverse hyperbolic tangent.
    value = k * _LN2[0] + (f - s * (f - s * s * _polynomial(_ATANH_SERIES, s * s)) + k * _LN2[1])
    return float(value) if x < np.inf else x


@formula
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Highest power first. The odd and even ones are summed apart, which halves the wait."""
    odd, even = coefficients[0], coefficients[1]
    for at in range(2, len(coefficients), 2):
        odd, even = odd * (x * x) + coefficients[at], even * (x * x) + coefficients[at + 1]
    return odd * x + even


@formula
def _scale(biased: np.int64) -> float:
    return float(np.int64(biased << 52).view(np.float64))
