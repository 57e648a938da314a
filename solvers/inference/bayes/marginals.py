"""What is reported of each unknown's posterior, and how to get it from chains of draws."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from solvers.kernels.parallel import chunks, parallel_map
from solvers.types.arrays import Floats


@dataclass(frozen=True, eq=False)
class Marginals:
    """A value for each unknown: the shrunk coefficients, the flat ones, any intercept, and last sigma.

    `density` gives one unknown's density at evenly spaced points.
    """

    mean: Floats
    sd: Floats
    median: Floats
    lower: Floats
    upper: Floats
    density: Callable[[int, Floats], Floats]
    ess: Floats | None = None
    r_hat: Floats | None = None

    @classmethod
    def of_draws(cls, draws: Floats, level: float) -> Marginals:
        """`draws` is unknowns by chains by draws."""
        pooled = draws.reshape(len(draws), -1)

        def summarize(part: slice) -> Floats:
            some = pooled[part]
            quantiles = np.quantile(some, [0.5, (1 - level) / 2, (1 + level) / 2], axis=1)
            return np.vstack([some.mean(axis=1), some.std(axis=1, ddof=1), quantiles, *mixing(draws[part])])

        def density(unknown: int, points: Floats) -> Floats:
            step = points[1] - points[0]
            counts = np.histogram(pooled[unknown], np.append(points, points[-1] + step) - step / 2)[0]
            return np.asarray(counts / (step * pooled.shape[1]))

        parts = chunks(slice(0, len(draws)), max(1, 500_000 // pooled.shape[1]))
        mean, sd, median, lower, upper, ess, r_hat = np.hstack(parallel_map(summarize, parts))
        return cls(mean, sd, median, lower, upper, density, ess, r_hat)


def mixing(draws: Floats) -> tuple[Floats, Floats]:
    """Effective sample sizes and R-hats, from chains split in halves."""
    length = draws.shape[2] // 2
    halves = draws[:, :, : 2 * length].reshape(len(draws), -1, length)
    means = halves.mean(axis=2)
    size = next_fast_len(2 * length, real=True)
    power = (np.abs(rfft(halves - means[:, :, None], size)) ** 2).mean(axis=1)
    covariances = irfft(power, size)[:, : length // 2 * 2] / (length - 1)
    within = covariances[:, :1]
    total = within * (length - 1) / length + means.var(axis=1, ddof=1, keepdims=True)
    correlations = 1 - (within - covariances) / total
    # Geyer's rule: sums of neighbouring lags count while they stay positive, and never rise.
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1).clip(min=0)
    count = length * halves.shape[1]
    return count / np.maximum(2 * pairs.sum(axis=1) - 1, 1 / np.log10(count)), np.sqrt(total / within)[:, 0]
