"""From sums of products to a Gram matrix, in one pass over it where numpy would take four."""

from solvers.kernels.compile import exact_kernel
from solvers.types.arrays import Floats


@exact_kernel
def move_and_scale(
    sums: Floats, weight: float, gaps: Floats, means: Floats, factor: Floats, out: Floats
) -> None:
    """The mean products of the first columns, once their means are moved from `gaps` to `means`, and each
    is multiplied by its factor."""
    for i in range(len(out)):
        source, target, gap, mean = sums[i], out[i], weight * gaps[i], weight * means[i]
        scale = factor[i] / weight
        for j in range(len(out)):
            target[j] = (source[j] - gap * gaps[j] + mean * means[j]) * factor[j] * scale
