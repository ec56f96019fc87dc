"""The families by name."""

from glmserve.core.families.binomial import Binomial
from glmserve.core.families.counts import POISSON, NegativeBinomial, Poisson
from glmserve.core.families.family import Family
from glmserve.core.families.gaussian import Gaussian
from glmserve.core.families.skewed import Gamma, InverseGaussian
from glmserve.core.families.tweedie import Tweedie

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian("gaussian"),
        Binomial("binomial"),
        POISSON,
        Gamma("gamma"),
        InverseGaussian("inverse_gaussian"),
        NegativeBinomial("negative_binomial"),
        Tweedie("tweedie"),
        Binomial("quasi_binomial", quasi=True),
        Poisson("quasi_poisson", quasi=True),
    )
}
