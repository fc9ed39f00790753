"""InterpretML's Explainable Boosting Machine as a kxnn model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from kxnn.data.frames import as_frame, is_stream
from kxnn.data.schema import Schema
from kxnn.data.target import Target
from kxnn.explain.advice import advise
from kxnn.models import ebm_tables
from kxnn.models.additive import AdditiveModel
from kxnn.models.fitting import backpropagation_arguments
from kxnn.models.reading import Given, learn
from kxnn.newton.intercept import dispersion
from kxnn.terms.fitted import Fitted
from kxnn.terms.group import Terms
from kxnn.terms.interactions import Pair, Pairs
from kxnn.terms.mains import MainEffects
from kxnn.training.phases import Phase
from kxnn.utils.types import register

READING = "kind", "served_as_text", "pooled", "date_order"
"""What a column keeps of how kxnn read it."""


@register
class EBM(AdditiveModel):
    """An EBM's step tables. It explains, plots, saves and exports like any other model.

    `from_ebm` makes one from a fitted EBM. `fit` has InterpretML do the boosting, with `options`
    as its arguments, and needs the extra `kxnn[ebm]`. The tables stay as InterpretML made them:
    nothing is pooled, purified or balanced. `pair_count` is set from those tables.
    """

    def __init__(
        self, *, options: Mapping[str, Any] | None = None, pair_count: int = 0, **shared: Any
    ) -> None:
        super().__init__(**shared)
        for name in ("special_values", "monotone", "curvature", "keep", "smooth"):
            if getattr(self, name):
                raise ValueError(f"An EBM takes no {name}. Use GAMINet.")
        self.options, self.pair_count = dict(options or {}), pair_count

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        groups: list[Terms] = [MainEffects(schema, **network)]
        groups += [Pairs(schema, self.pair_count, **network)] if self.pair_count else []
        for group in groups:
            group.networks.is_centred = False
        return groups

    def make_phases(self) -> list[Phase]:
        return []

    def fit(  # type: ignore[override]
        self,
        x: Any,
        y: Any,
        verbose: int | str = 0,
        sample_weight: Any = None,
        class_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> keras.callbacks.History:
        """Read the table as any kxnn model does, boost with InterpretML, and take its tables."""
        if self.is_fitted:
            raise ValueError("An EBM's tables cannot be trained further. Fit a new model.")
        if idle := backpropagation_arguments(self) + ["init"] * (self.init != "newton"):
            raise ValueError(f"An EBM is boosted, so {idle[0]} has no meaning. Use options=.")
        x = as_frame(x) if is_stream(x) else x  # This refuses it.
        given = Given(x, y, sample_weight, class_weight, exposure, offset, groups)
        reading, rows = learn(self, given, data := next(given.batches(self)))
        target, schema = reading.target, reading.encoder.schema
        booster = ebm_tables.boost(
            data.frame, schema, target, rows, {"random_state": self.seed} | self.options
        )
        pools = {c.name: c.slot_values()[len(c.levels)] for c in schema.columns if c.pooled}
        converted = ebm_tables.read_schema(booster, pools)
        columns = [
            replace(column, **{name: getattr(own, name) for name in READING})
            for column, own in zip(converted.columns, schema.columns, strict=True)
        ]
        self.take(booster, Schema(tuple(columns)), target)
        shifted = self.eta(data.frame, **data.shifts) - self.target.center
        used = replace(rows, y=target.in_target_units(rows.y) - self.target.center)
        self.network.dispersion.assign(dispersion(target.family, used, shifted, 1.0))
        positions = self.encoder.positions(data.frame)
        advise(self.fitted(), replace(rows, positions=positions), reading.has_outliers)
        return keras.callbacks.History()

    def take(self, booster: Any, schema: Schema, target: Target) -> None:
        """Build the layers, and fill them with a fitted EBM's tables."""
        intercept = np.atleast_1d(booster.intercept_).astype(float)
        # A float32 weight would round a large intercept, so the target's centre carries it.
        center = intercept if target.family.is_least_squares else 0 * intercept
        pairs = [tuple(sorted(each)) for each in booster.term_features_ if len(each) == 2]
        self.pair_count = len(pairs)
        self.build_for(
            schema, replace(target, center=tuple(center.tolist()), scale=(1.0,) * len(center))
        )
        network, effects = self.network, {}
        if pairs:
            network.add(Pair.kind, pairs)
        terms = {term.features: term for term in (*network.mains.all, *network.kept())}
        for index, own in enumerate(booster.term_features_):
            effects[terms[tuple(sorted(own))]] = ebm_tables.read_term(booster, index, schema)
        network.hold(Fitted(schema, self.target, intercept, effects, 0 * intercept))
        network.progress.assign([0, 0])


def from_ebm(booster: Any, family: Any = None) -> EBM:
    """A fitted InterpretML regressor or classifier as a kxnn model with the same predictions.

    The bands of `effect` come from the spread of its outer bags. `family` is for a merged EBM
    with a log link, which does not record its own.
    """
    if not hasattr(booster, "term_scores_"):
        raise TypeError(f"from_ebm needs a fitted Explainable Boosting Machine: got {booster!r}.")
    classes = list(getattr(booster, "classes_", ()))
    model = EBM(positive_class=classes[1] if len(classes) == 2 else None)
    model.take(booster, ebm_tables.read_schema(booster), ebm_tables.read_target(booster, family))
    return model
