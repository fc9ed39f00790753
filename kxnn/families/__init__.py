"""Response distributions. Each serves the Newton start, screening, backpropagation and export."""

from typing import Any

import keras

from kxnn.families.amounts import Gamma, Gaussian, LogGaussian, Tweedie
from kxnn.families.base import Family, LogLinkFamily
from kxnn.families.classes import Binomial, Multinomial
from kxnn.families.counts import NegativeBinomial, Poisson
from kxnn.utils.checks import check_choice

__all__ = [
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "LogGaussian",
    "LogLinkFamily",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Tweedie",
    "get",
]

_BY_NAME: dict[str, Any] = {
    each.name: each
    for each in (
        Gaussian,
        Binomial,
        Multinomial,
        Poisson,
        Gamma,
        Tweedie,
        NegativeBinomial,
        LogGaussian,
    )
}


def get(family: "str | Family | dict[str, Any]") -> Family:
    """A family from its name, from its Keras config, or from itself."""
    if isinstance(family, dict):
        family = keras.saving.deserialize_keras_object(family)
    if isinstance(family, Family):
        return family
    check_choice("family", family, _BY_NAME)
    return _BY_NAME[str(family)]()
