"""NAM: an ensemble of feature nets that can follow jumps."""

from dataclasses import fields, replace
from typing import Any, ClassVar

from kxnn.callbacks import EarlyStopping
from kxnn.data.schema import Schema
from kxnn.maths.kernels import Prior
from kxnn.models.additive import AdditiveModel
from kxnn.terms.feature_nets import FeatureNets, NAMOptions
from kxnn.terms.group import Terms
from kxnn.terms.mains import MainEffects
from kxnn.training.phases import Phase
from kxnn.utils.checks import check_choice, check_count, check_size
from kxnn.utils.types import register


@register
class NAM(AdditiveModel):
    """η = intercept + Σ f_j(x_j), with no pruning (Agarwal, Frosst, Zhang, Caruana, Hinton, 2020).

    A DataFrame of targets, in which a task's label may be blank, gives the multitask form. It
    takes the arguments of `AdditiveModel`, and these.

    Args:
        unit: The first hidden layer's units: "exu", min(max(e^w (x - b), 0), 1), which make jumps,
            or "relu". With "relu" the Newton start looks for none.
        members: The size of the ensemble, by default 4. This and the rest concern backpropagation.
        subnetworks: The networks per feature that the outputs mix: 3 with several, and else 1.
        dropout: The share of the first hidden layer's units that a step leaves out; 0.05.
        feature_dropout: The share of the features that a step leaves out of each row; 0.
        output_penalty: The weight of the feature nets' mean square; 0.001.
        weight_decay: The weight of the hidden kernels' squares; 0.000001.
    """

    detail = 2
    network_defaults: ClassVar = {
        "hidden_units": (64,),
        "activation": "relu",
        "members": 4,
        "subnetworks": 3,
        "dropout": 0.05,
        "feature_dropout": 0.0,
        "output_penalty": 1e-3,
        "weight_decay": 1e-6,
    }

    def __init__(
        self,
        *,
        unit: str = "exu",
        members: int | None = None,
        subnetworks: int | None = None,
        dropout: float | None = None,
        feature_dropout: float | None = None,
        output_penalty: float | None = None,
        weight_decay: float | None = None,
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        check_choice("unit", unit, ("exu", "relu"))
        check_size("members", members)
        check_size("subnetworks", subnetworks)
        if not all(0 <= (each or 0) < 1 for each in (dropout, feature_dropout)):
            raise ValueError(
                f"Dropout is at least 0 and below 1: got {dropout}, {feature_dropout}."
            )
        if self.init == "random":
            check_count("NAM's depth", len(self.setting("hidden_units")), 1)
        self.unit, self.members, self.subnetworks = unit, members, subnetworks
        self.dropout, self.feature_dropout = dropout, feature_dropout
        self.output_penalty, self.weight_decay = output_penalty, weight_decay

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        prior = Prior(jumps=self.unit == "exu")
        if not network["hidden_units"]:
            return [MainEffects(schema, prior=prior, **network)]
        options = NAMOptions(
            self.unit, *(self.setting(each.name) for each in fields(NAMOptions)[1:])
        )
        if network["outputs"] == 1 and self.subnetworks is None:
            options = replace(options, subnetworks=1)
        return [FeatureNets(schema, options, prior=prior, **network)]

    def make_phases(self) -> list[Phase]:
        if self.init == "random":
            return [Phase("fit", ["main"], [EarlyStopping()], patience=20, plateau=5)]
        return [Phase("fit", ["main"], newton=True), Phase("tune", ["main"], [EarlyStopping()])]
