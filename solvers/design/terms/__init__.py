"""Terms that a request may name, and the encoders that they become once they have seen the data."""

from solvers.design.terms.base import Coding, Columns, Encoder, Indicators, Term
from solvers.design.terms.categories import Categorical, Intervals, Levels, Steps
from solvers.design.terms.interactions import Interaction, Product
from solvers.design.terms.polynomials import FractionalPolynomial, Orthogonal, Polynomial, Powers
from solvers.design.terms.splines import BSplines, NaturalSpline, NaturalSplines, Spline

__all__ = [
    "ENCODERS",
    "TERMS",
    "Categorical",
    "Coding",
    "Columns",
    "Encoder",
    "Indicators",
    "Interaction",
    "Intervals",
    "Levels",
    "Product",
    "Steps",
    "Term",
]

_PAIRS: dict[type[Term], type[Encoder]] = {
    Categorical: Levels,
    Polynomial: Orthogonal,
    Steps: Intervals,
    Spline: BSplines,
    NaturalSpline: NaturalSplines,
    FractionalPolynomial: Powers,
    Interaction: Product,
}

TERMS = {term.basis: term for term in _PAIRS}
ENCODERS = {encoder.basis: encoder for encoder in _PAIRS.values()}
