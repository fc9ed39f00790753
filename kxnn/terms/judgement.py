"""`keep` and `smooth`: where a user's judgement overrules the evidence on a main effect."""

import numbers
from collections.abc import Collection, Mapping
from typing import Any

from kxnn.data.schema import Schema
from kxnn.terms.mains import MainEffects

MOST_DEGREES = 15


def read_smooth(smooth: Mapping[str, Any] | None, init: str) -> dict[str, float]:
    if not isinstance(smooth, Mapping | None):
        raise TypeError(
            f"smooth maps columns to degrees of freedom, as {{'age': 5}}: got {smooth!r}."
        )
    if smooth and init != "newton":
        raise ValueError("smooth is for Newton steps. Leave it out, or leave out init='random'.")
    for name, degrees in (smooth or {}).items():
        if not isinstance(degrees, numbers.Real) or not 1 <= float(degrees) <= MOST_DEGREES:
            raise ValueError(
                f"smooth takes from 1 (a straight line) to {MOST_DEGREES} degrees of freedom: got "
                f"{degrees!r} for {name!r}."
            )
    return {str(name): float(degrees) for name, degrees in (smooth or {}).items()}


def overrule(
    mains: MainEffects, schema: Schema, keep: Collection[str], smooth: Mapping[str, float]
) -> None:
    for name in keep:
        feature = schema.index(name, "keep")
        if schema.columns[feature].is_constant:
            raise ValueError(f"keep names {name!r}, which is constant or blank in these rows.")
        mains.set_prior(feature, is_kept=True)
    for name, degrees in smooth.items():
        feature = schema.index(name, "smooth")
        knots = schema.columns[feature].axis.knots
        if degrees > knots - 1:
            raise ValueError(
                f"smooth asks for {degrees:g} degrees of freedom in {name!r}, which has {knots} "
                "ordered values. It needs numbers, dates or ordered levels, with more values."
            )
        mains.set_prior(feature, degrees=degrees)
