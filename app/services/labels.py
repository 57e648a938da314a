"""Labels, and values by label, as answers and model documents write them."""

from collections.abc import Sequence
from typing import Any

from solvers.families.base import Label
from solvers.types.arrays import Floats
from solvers.types.table import label_of


def as_sent(label: Label, boolean: bool) -> Label:
    """The solvers hold booleans and whole numbers as floats."""
    if isinstance(label, str):
        return label
    if boolean:
        return bool(label)
    return int(label) if float(label).is_integer() and abs(label) < 2**53 else label


def keys_of(classes: Sequence[Label] | None) -> list[str]:
    """Labels as the keys of a JSON object."""
    return [str(label).lower() if isinstance(label, bool) else label_of(label) for label in classes or ()]


def by_label(values: Floats | Sequence[Any], keys: Sequence[str]) -> Any:
    """One value for each linear predictor. Only multinomial has several."""
    return values[0] if len(values) == 1 else dict(zip(keys, values, strict=True))


def each_by_label(values: Floats, keys: Sequence[str]) -> list[Any]:
    """`by_label` for each of `n` numbers or arrays, from a `(K, n)` or `(K, n, L)` array."""
    classes = values.tolist() if values.ndim == 2 else list(map(list, values))
    return classes[0] if len(classes) == 1 else [by_label(each, keys) for each in zip(*classes, strict=True)]
