"""InterpretML's Explainable Boosting Machine as a kxnn model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import keras
import numpy as np
import pandas as pd

from kxnn.data.frames import as_frame, is_stream
from kxnn.data.inputs import Labelled, labelled
from kxnn.data.rows import Rows
from kxnn.data.schema import Schema
from kxnn.data.target import Target
from kxnn.explain.advice import advise
from kxnn.maths.axes import Axis
from kxnn.models import ebm_tables
from kxnn.models.additive import AdditiveModel
from kxnn.models.fitting import backpropagation_arguments
from kxnn.models.reading import Given, learn
from kxnn.models.simplifying import as_fitted, copied
from kxnn.newton.intercept import balance, dispersion
from kxnn.terms.fitted import Fitted
from kxnn.terms.group import Terms
from kxnn.terms.interactions import Interactions, Pair, Pairs
from kxnn.terms.mains import MainEffects
from kxnn.terms.triples import Triple
from kxnn.training.phases import Phase
from kxnn.utils.checks import check_choice
from kxnn.utils.types import register

READING = "kind", "served_as_text", "pooled", "date_order"
"""What a column keeps of how kxnn read it."""
MOST_TRIPLE_BINS = 130


@register
class EBM(AdditiveModel):
    """An EBM's step tables. It explains, plots, saves and exports like any other model.

    `from_ebm` makes one from a fitted EBM. `fit` has InterpretML do the boosting, with `options`
    as its arguments, and needs the extra `kxnn[ebm]`. The tables stay as InterpretML made them:
    nothing is pooled, purified or balanced. `pair_count` and `triple_columns` are set from those
    tables. Under `max_terms`, and in `simplified`, the least important terms go, and only the
    intercept is fitted again.
    """

    def __init__(
        self,
        *,
        options: Mapping[str, Any] | None = None,
        pair_count: int = 0,
        triple_columns: Sequence[Sequence[int]] = (),
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        for name in ("special_values", "monotone", "curvature", "keep", "smooth", "branches"):
            if getattr(self, name):
                raise ValueError(f"An EBM takes no {name}. Use GAMINet.")
        self.options, self.pair_count = dict(options or {}), pair_count
        self.triple_columns = tuple(map(tuple, triple_columns))

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        groups: list[Terms] = [MainEffects(schema, **network)]
        groups += [Pairs(schema, self.pair_count, **network)] if self.pair_count else []
        if triples := self.triple_columns:
            axes = _triple_axes(schema, {*chain(*triples)})
            groups.append(Interactions(Triple, schema, len(triples), axes=axes, **network))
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
        self.record.weighting = replace(given, class_weight=reading.class_weight).weighting()
        self._settle(data, replace(rows, y=target.in_target_units(rows.y) - self.target.center))
        positions = self.encoder.positions(data.frame)
        advise(self.fitted(), replace(rows, positions=positions), reading.has_outliers)
        return keras.callbacks.History()

    def simplified(self, x: Any, y: Any, max_terms: int, **options: Any) -> Self:
        roles = "sample_weight", "exposure", "offset"
        for name in options:
            check_choice("argument", name, roles)
        copy, own = copied(self, max_terms), as_fitted(self, {"groups": None} | options)
        given = {name: own.get(name) for name in roles}
        data = Labelled.joined([*labelled(x, y, read=self.encoder.schema.frame, **given)])
        copy._settle(data, data.labels(self.target, own.get("class_weight")))
        return copy

    def loss_by_terms(self, x: Any, y: Any, **options: Any) -> pd.DataFrame:
        raise ValueError(
            "An EBM's tables have seen all their rows. Evaluate `simplified` on rows of your own "
            "that were held out, or use GAMINet."
        )

    def _settle(self, data: Labelled, rows: Rows) -> None:
        """Drop the terms past `max_terms`, and measure the dispersion of these rows."""
        whole, family, shift = self.fitted(), self.target.family, np.zeros(1)
        effects = {term: whole.effects[term] for term in [*whole.importances][: self.max_terms]}
        self.network.prune(whole.effects.keys() - effects.keys())
        eta = self.eta(data.frame, **data.shifts) - self.target.center
        if len(effects) < len(whole.effects):
            shift = balance(family, rows, eta, rows.average(rows.y - np.asarray(family.mean(eta))))
        noise = dispersion(family, rows, eta + shift, 1.0)
        self.network.hold(
            replace(whole, effects=effects, intercept=whole.intercept + shift, dispersion=noise)
        )

    def take(self, booster: Any, schema: Schema, target: Target) -> None:
        """Build the layers, and fill them with a fitted EBM's tables."""
        intercept = np.atleast_1d(booster.intercept_).astype(float)
        # A float32 weight would round a large intercept, so the target's centre carries it.
        center = intercept if target.family.is_least_squares else 0 * intercept
        columns = [tuple(sorted(map(int, each))) for each in booster.term_features_]
        pairs, triples = ([each for each in columns if len(each) == order] for order in (2, 3))
        self.pair_count, self.triple_columns = len(pairs), tuple(triples)
        self.build_for(
            schema, replace(target, center=tuple(center.tolist()), scale=(1.0,) * len(center))
        )
        network, effects = self.network, {}
        for kind, own in [(Pair.kind, pairs), (Triple.kind, triples)]:
            if own:
                network.add(kind, own)
        terms = {term.features: term for term in (*network.mains.all, *network.kept())}
        for index, features in enumerate(columns):
            effects[terms[features]] = ebm_tables.read_term(booster, index, schema)
        network.hold(Fitted(schema, self.target, intercept, effects, 0 * intercept))
        network.progress.assign([0, 0])


def _triple_axes(schema: Schema, used: Collection[int]) -> list[Axis]:
    """Triples share a grid that is as wide as the widest axis, so unused columns get one slot."""
    axes = [a if f in used else replace(a, coarse=0 * a.coarse) for f, a in enumerate(schema.axes)]
    for name, axis in zip(schema.names, axes, strict=True):
        if axis.coarsened.size > MOST_TRIPLE_BINS:
            raise ValueError(
                f"A triple can have up to {MOST_TRIPLE_BINS} bins a side: got "
                f"{axis.coarsened.size} for {name!r}. Lower max_interaction_bins, or pool levels."
            )
    return axes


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
