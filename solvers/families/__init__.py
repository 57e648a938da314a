"""Response distributions. A family sees only the linear predictor."""

from solvers.families.base import Family
from solvers.families.binomial import Binomial
from solvers.families.multinomial import Multinomial
from solvers.families.negative_binomial import NegativeBinomial
from solvers.families.power import Gamma, Gaussian, InverseGaussian, Poisson, Tweedie

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Binomial,
        Multinomial,
        Poisson,
        Gamma,
        Tweedie,
        InverseGaussian,
        NegativeBinomial,
    )
}
