"""InterpretML's Explainable Boosting Machine as a kxnn model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from kxnn.advice import advise, warn_of_outliers
from kxnn.families import register
from kxnn.layers.terms import MainEffects, PairRules, Pairs, Term, Terms
from kxnn.models import ebm_tables
from kxnn.models.base import AdditiveModel
from kxnn.schema import Schema, as_frame
from kxnn.schema.frames import is_stream, is_unnamed
from kxnn.target import Target
from kxnn.training.finish import dispersion
from kxnn.training.inputs import labelled
from kxnn.training.run import Phase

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
        if self.special_values or self.monotone or self.curvature:
            raise ValueError("An EBM takes no special_values, monotone or curvature. Use GAMINet.")
        self.options, self.pair_count = dict(options or {}), pair_count

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        network["hidden_units"] = ()
        groups: list[Terms] = [MainEffects(schema.axes, **network)]
        if self.pair_count:
            rules = PairRules("none", frozenset(), frozenset())
            groups.append(Pairs(schema.axes, self.pair_count, rules, 0.0, **network))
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
    ) -> keras.callbacks.History:
        """Read the table as any kxnn model does, boost with InterpretML, and take its tables."""
        if self.is_fitted:
            raise ValueError("An EBM's tables cannot be trained further. Fit a new model.")
        x = as_frame(x) if is_stream(x) else x  # This refuses it.
        data = next(labelled(x, y, sample_weight, as_frame, exposure=exposure, offset=offset))
        target, schema, class_weight = self._read(data, class_weight, is_unnamed(x))
        rows = data.labels(target, class_weight)
        has_outliers = warn_of_outliers(target, rows, data.frame.index)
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
        advise(self.scorer(), replace(rows, positions=positions), {}, has_outliers)
        return keras.callbacks.History()

    def take(self, booster: Any, schema: Schema, target: Target) -> None:
        """Build the layers, and fill them with a fitted EBM's tables."""
        intercept = np.atleast_1d(booster.intercept_).astype(float)
        # A float32 weight would round a large intercept, so the target's centre carries it.
        center = intercept if target.family.link_name == "identity" else 0 * intercept
        pairs = [tuple(sorted(each)) for each in booster.term_features_ if len(each) == 2]
        self.pair_count = len(pairs)
        self.build_for(
            schema, replace(target, center=tuple(center.tolist()), scale=(1.0,) * len(center))
        )
        network = self.network
        network.prune(network.kept())
        if network.pairs is not None:
            network.pairs.add(pairs)
        tables, masses, errors = {}, {}, {}
        for index, own in enumerate(booster.term_features_):
            features = tuple(sorted(own))
            term = (
                Term("pair", pairs.index(features), features)
                if own[1:]
                else Term("main", own[0], own)
            )
            tables[term], masses[term], errors[term] = ebm_tables.read_term(booster, index, schema)
        for group in network.groups.values():
            group.store(group.networks.mass, masses)
            group.store(group.errors, errors)
        network.write(tables, intercept - center)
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
