"""Models to and from their portable documents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from app.schemas.model import FORMAT, VERSION, ModelDocument
from app.schemas.variants import written
from app.services.inputs import Inputs
from app.services.labels import as_sent, by_label, each_by_label, keys_of
from solvers.design.encoding import Encoding
from solvers.families import Binomial, Family, Multinomial
from solvers.families.base import Label
from solvers.model import Model
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, quoted


def write_classes(classes: Sequence[Label] | None, inputs: Inputs) -> list[Label] | None:
    return None if classes is None else [as_sent(label, inputs.boolean_response) for label in classes]


def write_family(family: Family, inputs: Inputs) -> dict[str, Any]:
    options = written(family, "name")
    if options.get("positive") is not None:
        options["positive"] = as_sent(options["positive"], inputs.boolean_response)
    return options


def write_document(model: Model, inputs: Inputs) -> dict[str, Any]:
    study, encoding, classes = inputs.study, model.encoding, write_classes(model.classes, inputs)
    keys = keys_of(classes)
    features: list[Any] = list(encoding.features)
    for at, encoder in encoding.encoders.items():
        features[at] = written(encoder, "basis")
    return {
        "format": FORMAT,
        "version": VERSION,
        "family": write_family(model.family, inputs),
        "classes": classes,
        "features": features,
        "intercept": by_label(model.intercepts, keys),
        "coefficients": dict(zip(encoding.names, each_by_label(model.coefficients, keys), strict=True)),
        "fills": encoding.fills,
        "dates": [name for name in inputs.study.dates if name in encoding.sources],
        "matrix_width": inputs.unnamed_width,
        "offset": None if study.offset is None else {"column": study.column_names.get("offset")},
        "exposure": None if study.exposure is None else {"column": study.column_names.get("exposure")},
    }


def read_document(document: ModelDocument, *at: str) -> Model:
    """The schema has checked each field; this checks that they agree with one another."""
    encoding, keys = Encoding(document.features, document.fills), _class_keys(document, *at, "classes")
    names = encoding.names
    if len(set(names)) < len(names):
        raise _damaged("a coefficient's name comes twice", *at, "features")
    if odd := document.coefficients.keys() ^ names:
        raise _damaged(f"features and coefficients disagree on {quoted(sorted(odd))}", *at, "coefficients")
    if texts := [name for name in encoding.bare if isinstance(document.fills.get(name), str)]:
        raise _damaged(f"the numeric column {quoted(texts)} is filled with text", *at, "fills")
    if document.exposure and document.family.link_name not in ("log", "cloglog"):
        raise _damaged("an exposure needs a log or cloglog link", *at, "exposure")
    return Model(
        document.family,
        None if document.classes is None else tuple(document.classes),
        encoding,
        _matrix([document.intercept], keys, *at, "intercept")[:, 0],
        _matrix(list(map(document.coefficients.__getitem__, names)), keys, *at, "coefficients"),
    )


def _class_keys(document: ModelDocument, *at: str) -> list[str]:
    """The labels that have a linear predictor each: none but for multinomial."""
    family, keys = document.family, keys_of(document.classes)
    if isinstance(family, Multinomial):
        suits = len(keys) >= 2
    else:
        suits = document.classes is None or (isinstance(family, Binomial) and len(keys) == 2)
    if not suits or len(set(keys)) < len(keys):
        raise _damaged(f"its classes do not suit the {family.name} family", *at)
    if isinstance(family, Binomial) and family.positive not in (None, *(document.classes or ())[1:]):
        raise _damaged("the family's `positive` is not the second class", *at)
    return keys if isinstance(family, Multinomial) else []


def _matrix(values: Sequence[Any], keys: Sequence[str], *at: str) -> Floats:
    """The inverse of `each_by_label`."""
    if not keys and set(map(type, values)) <= {float}:
        return np.array([values], np.float64)
    if keys and all(isinstance(value, Mapping) and value.keys() == set(keys) for value in values):
        return np.array([[value[key] for value in values] for key in keys], np.float64)
    raise _damaged(f"`{at[-1]}` must hold {'a number for each label' if keys else 'plain numbers'}", *at)


def _damaged(fault: str, *at: str) -> Refusal:
    return Refusal(f"The model document is damaged: {fault}. Send it as the fit answered it.", *at)
