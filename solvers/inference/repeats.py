"""What is said when some of many repeated fits fail."""

from collections.abc import Sequence

from solvers.types.errors import Notice, Refusal


def on_repeats(kind: str, count: int, failures: Sequence[Refusal], fate: str, missed: int) -> list[Notice]:
    """Of `count` fits of this kind, the `failures` meet this `fate`, and `missed` did not converge.

    Refuses if most failed."""
    notices = []
    if failures:
        failed, first = f"{len(failures)} of {count} {kind}s could not be fitted", failures[0]
        if len(failures) > count / 2:
            raise Refusal(f"{failed}. In the first: {first}", *first.at)
        notices.append(Notice(f"{kind}_failed", f"{failed}, and {fate}. In the first: {first}"))
    if missed:
        notices.append(Notice("not_converged", f"{missed} {kind}s missed the tolerance at some lambda."))
    return notices
