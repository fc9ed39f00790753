"""From the arguments `monotone` and `curvature` to guarantees on the network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kxnn.layers.guarantees import Guarantee
from kxnn.layers.terms import Terms
from kxnn.names import check_choice
from kxnn.schema import Schema
from kxnn.target import Target

CHOICES = {"monotone": ("increasing", "decreasing"), "curvature": ("convex", "concave")}
CURVATURE_KNOTS = 32
"""A convex curve cannot use more, and few long intervals keep its bends clear of rounding."""


def read_shapes(argument: str, shapes: Mapping[str, Any] | None) -> dict[str, str]:
    if not isinstance(shapes, Mapping | None):
        example = {"age": CHOICES[argument][0]}
        raise TypeError(f"{argument} maps columns to shapes, as {example}: got {shapes!r}.")
    by_sign: dict[object, str] = dict(zip((1, -1), CHOICES[argument], strict=True))
    named: dict[str, Any] = {
        str(n): by_sign.get(shape, shape) for n, shape in (shapes or {}).items() if shape != 0
    }
    for shape in named.values():
        check_choice(f"shape in {argument}", shape, CHOICES[argument])
    return named


def make_guarantees(
    monotone: Mapping[str, str],
    curvature: Mapping[str, str],
    schema: Schema,
    target: Target,
    groups: Sequence[Terms],
) -> list[Guarantee]:
    """The guarantees, once it is clear that each has a meaning for its column and the target."""
    guarantees = []
    for argument, shapes in [("curvature", curvature), ("monotone", monotone)]:
        for name, shape in shapes.items():
            feature = schema.index(name, argument)
            column = schema.columns[feature]
            if target.family.name == "multinomial":
                raise ValueError(
                    f"{argument} has no meaning with several classes: a probability depends "
                    "on every class's η. Fit one class against the rest."
                )
            if any(feature in getattr(group, "columns", ()) for group in groups):
                raise ValueError(
                    f"{argument} cannot hold for {name!r}, which enters ridges with weights "
                    "of either sign. Use monotone_ridges=True, or GAMINet, GAMNet or NAM."
                )
            knots = np.array(column.knots or range(column.axis.knots), float)
            if column.kind == "levels" and not column.axis.knots and len(column.levels) > 1:
                raise ValueError(
                    f"{argument} needs an order, but the levels of {name!r} have none. Make it an "
                    "ordered pandas Categorical, or a number."
                )
            if len(knots) > 1 + (argument == "curvature"):
                is_straight = argument == "monotone" and name in curvature
                guarantees.append(Guarantee(feature, shape, knots, schema.axes, is_straight))
    return guarantees
