"""NAM: an ensemble of feature nets that can follow jumps."""

from dataclasses import fields, replace
from typing import Any

from kxnn.callbacks import EarlyStopping
from kxnn.families import register
from kxnn.layers.feature_nets import FeatureNets, NAMOptions
from kxnn.layers.terms import Terms
from kxnn.models.base import AdditiveModel
from kxnn.models.recipes import tuning
from kxnn.names import check_choice, check_count
from kxnn.schema import Schema
from kxnn.training.run import Phase


@register
class NAM(AdditiveModel):
    """η = intercept + Σ f_j(x_j), with no pruning (Agarwal, Frosst, Zhang, Caruana, Hinton, 2020).

    A DataFrame of targets, in which a task's label may be blank, gives the multitask form. It
    takes the arguments of `AdditiveModel`, and these.

    Args:
        unit: The first hidden layer's units: "exu", min(max(e^w (x - b), 0), 1), which make jumps,
            or "relu". With "exu" the Newton start looks for jumps too.
        members: The size of the ensemble.
        subnetworks: With several outputs, the networks per feature that they share and mix.
        dropout: The share of the first hidden layer's units that a training step leaves out.
        feature_dropout: The share of the features that a training step leaves out of each row.
        output_penalty: The weight of the feature nets' mean square.
        weight_decay: The weight of the hidden kernels' squares.
    """

    detail = 2

    def __init__(
        self,
        *,
        hidden_units: tuple[int, ...] = (64,),
        unit: str = "exu",
        members: int = 4,
        subnetworks: int = 3,
        dropout: float = 0.05,
        feature_dropout: float = 0.0,
        output_penalty: float = 1e-3,
        weight_decay: float = 1e-6,
        **shared: Any,
    ) -> None:
        super().__init__(hidden_units=hidden_units, **shared)
        check_choice("unit", unit, ("exu", "relu"))
        counts = {
            "members": members,
            "subnetworks": subnetworks,
            "NAM's depth": len(self.hidden_units),
        }
        for name, count in counts.items():
            check_count(name, count, 1)
        if not (0 <= dropout < 1 and 0 <= feature_dropout < 1):
            raise ValueError(
                f"Dropout is at least 0 and below 1: got {dropout}, {feature_dropout}."
            )
        self.unit, self.members, self.subnetworks = unit, members, subnetworks
        self.dropout, self.feature_dropout = dropout, feature_dropout
        self.output_penalty, self.weight_decay = output_penalty, weight_decay

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        options = NAMOptions(**{each.name: getattr(self, each.name) for each in fields(NAMOptions)})
        if network["outputs"] == 1:
            options = replace(options, subnetworks=1)
        return [FeatureNets(schema.axes, options, **network)]

    def make_phases(self) -> list[Phase]:
        if self.init == "random":
            return [Phase("fit", ["main"], [EarlyStopping()], patience=20, plateau=5)]
        return [Phase("fit", ["main"], newton=True), tuning(self, ["main"])]
