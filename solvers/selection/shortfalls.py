"""What is said of a path that misses its tolerance, or that separation cuts short."""

from solvers.types.errors import Notice, Refusal
from solvers.types.path import Path


def convergence_notices(path: Path, tolerance: float) -> list[Notice]:
    missed = (~(path.kkt <= tolerance)).nonzero()[0]
    if not len(missed):
        return []
    where = f"lambda {path.lambdas[missed[0]]:.6g}" + (
        f" and {len(missed) - 1} more" if len(missed) > 1 else ""
    )
    message = (
        f"The solver did not converge at {where}: kkt is up to {path.kkt[missed].max():.2g}, against a "
        f"tolerance of {tolerance:g}. The best solution found is returned. Larger lambdas are easier."
    )
    return [Notice("not_converged", message)]


def separation_at(lambda_: float) -> str:
    return (
        f"There is separation at lambda {lambda_:.6g}: the features that this method leaves unpenalized "
        "there predict some rows perfectly, so their coefficients would be infinite."
    )


def existing(path: Path) -> tuple[Path, list[Notice]]:
    """The path as far as separation lets it go. Refuses if that is nowhere."""
    if path.reach == len(path):
        return path, []
    cause = separation_at(path.lambdas[path.reach])
    if not path.reach:
        raise Refusal(f"{cause} Use a larger lambda, or the lasso.", "lambda")
    left_out = f"The path ends before it, without its last {len(path) - path.reach} lambdas."
    return path[: path.reach], [Notice("separation", f"{cause} {left_out}")]
