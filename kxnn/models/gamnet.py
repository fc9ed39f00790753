"""GAM-Net: one subnetwork per feature."""

from typing import Any

from kxnn.callbacks import EarlyStopping, Pruning
from kxnn.families import register
from kxnn.layers.terms import MainEffects, Terms
from kxnn.models.base import AdditiveModel
from kxnn.models.recipes import tuning
from kxnn.schema import Schema
from kxnn.training.run import Phase


@register
class GAMNet(AdditiveModel):
    """η = intercept + Σ β_j h_j(x_j): a sparse generalised additive model.

    It takes the arguments of `AdditiveModel`.
    """

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        return [MainEffects(schema.axes, **network)]

    def make_phases(self) -> list[Phase]:
        return [
            Phase("fit", ["main"], [EarlyStopping(), Pruning()], newton=self.init == "newton"),
            tuning(self, ["main"]),
        ]
