"""GAM-Net: one subnetwork per feature."""

from typing import Any

from kxnn.callbacks import EarlyStopping, Pruning
from kxnn.data.schema import Schema
from kxnn.models.additive import AdditiveModel
from kxnn.terms.group import Terms
from kxnn.terms.mains import MainEffects
from kxnn.training.phases import Phase
from kxnn.utils.types import register


@register
class GAMNet(AdditiveModel):
    """η = intercept + Σ β_j h_j(x_j): a sparse generalised additive model.

    It takes the arguments of `AdditiveModel`.
    """

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        return [MainEffects(schema, **network)]

    def make_phases(self) -> list[Phase]:
        return [
            Phase("fit", ["main"], [EarlyStopping(), Pruning()], newton=self.init == "newton"),
            Phase("tune", ["main"], [EarlyStopping()]),
        ]
