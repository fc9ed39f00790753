"""The layer that every model shares: an intercept, and a group of terms for each kind."""

import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from keras import ops

from kxnn.data.rows import Rows
from kxnn.data.schema import Schema
from kxnn.data.target import Target
from kxnn.layers._hidden import FullPrecision, add_filled, own_weights
from kxnn.maths.axes import chunks
from kxnn.maths.shapes import Requirement
from kxnn.terms.branches import BranchLayer
from kxnn.terms.enforcing import enforcers
from kxnn.terms.fitted import Fitted
from kxnn.terms.group import Terms
from kxnn.terms.guarantees import Guarantee, requirements
from kxnn.terms.mains import Main, MainEffects
from kxnn.terms.term import Effect, Lookup, Term, contributions
from kxnn.utils.types import Array, Tensor

ByKind: TypeAlias = Mapping[str, Sequence[Term]]

UNWATCHED = "spread", "errors", "seal"
NEGLIGIBLE = 1e-4
"""A main-effect part below this share of its table's size does not bring back a pruned parent."""


class AdditiveNetwork(FullPrecision):
    """η less the offset, in standard units, from the encoder's positions.

    Its `kept` terms are tables. To those, the `branches` are a part of the offset.
    """

    def __init__(
        self,
        groups: Sequence[Terms],
        outputs: int,
        guarantees: Sequence[Guarantee],
        branches: Sequence[BranchLayer] = (),
    ) -> None:
        super().__init__(name="network", dtype=groups[0].dtype)
        self.groups: dict[str, Any] = {group.kind: group for group in groups}
        self.branches = list(branches)
        self.outputs, self.guarantees = outputs, tuple(guarantees)
        self.bound = frozenset(each.feature for each in guarantees)
        self.enforcers = tuple(enforcers(guarantees, self.dtype))
        # Under a curvature constraint, a curve must be able to answer its pairs' kinks.
        for each in (each for each in guarantees if not each.is_monotone):
            self.mains.set_prior(each.feature, full_rank=True)
        self.intercept = add_filled(self, "intercept", np.zeros(outputs), trainable=True)
        self.dispersion = add_filled(self, "dispersion", np.zeros(outputs))
        """In standard units. It is 0 until a fit has finished."""
        self.progress = add_filled(self, "progress", np.array([-1, 0]))
        """The training phase, or -1 before any, and its round. It lets a backup resume."""
        self.seal = add_filled(self, "seal", np.array([0]))
        """The `checksum` of the weights that the bands belong to, or 0 if it is yet to be taken."""
        self.barred: set[Term] = set()
        """The terms that were dropped for good."""
        self.built = True

    @property
    def mains(self) -> MainEffects:
        return self.groups[Main.kind]

    @property
    def is_finished(self) -> bool:
        return bool(self.dispersion.numpy().all())

    def checksum(self) -> int:
        kernels = (
            each.kernel.numpy()[group.combination.mask.numpy() > 0]
            for _, group in sorted(self.groups.items())
            for each in (group.networks, group.combination)
        )
        others = (each.numpy() for layer in self.branches for each in layer.weights)
        weights = self.intercept.numpy(), *kernels, *others
        return 1 + zlib.crc32(b"".join(each.tobytes() for each in weights))

    def has_moved(self) -> bool:
        """Whether the weights have changed since a fit finished, as inside a larger model."""
        if self.is_finished and not self.seal.numpy().any():
            self.seal.assign([self.checksum()])
        return self.is_finished and self.seal.numpy()[0] != self.checksum()

    def load_own_variables(self, store: Any) -> None:
        """Format 1 has no seal."""
        self.seal.assign([0])
        for name, weight in own_weights(self).items():
            if weight is not self.seal or name in store:
                weight.assign(store[name])

    # Which terms there are

    def kept(self, kinds: Collection[str] | None = None) -> list[Term]:
        """The kept terms, by kind and slot."""
        groups = [g for kind, g in sorted(self.groups.items()) if kinds is None or kind in kinds]
        return [term for group in groups for term in group.kept()]

    def term_count(self) -> int:
        """The kept terms and the branches."""
        return len(self.kept()) + len(self.branches)

    def by_kind(self) -> ByKind:
        return {kind: kept for kind in sorted(self.groups) if (kept := self.groups[kind].kept())}

    def needed(self) -> set[Term]:
        """The main effects through which the other kept terms' guarantees are kept."""
        others = [term for term in self.kept() if len(term.features) > 1] if self.bound else []
        return {
            self.mains.all[f] for term in others for f in self.bound.intersection(term.features)
        }

    def forced(self) -> set[tuple[int, ...]]:
        """The columns of each term that the user has asked for, or that such a term needs."""
        pairs = {columns for group in self.groups.values() for columns in group.forced}
        parents = {(f,) for columns in pairs for f in self.bound.intersection(columns)}
        return {term.features for term in self.mains.all if term.is_forced} | pairs | parents

    def add(self, kind: str, columns: Sequence[tuple[int, ...]]) -> None:
        """Start fitting interactions of these columns' numbers, unless they were dropped."""
        barred = {term.features for term in self.barred if term.kind == kind}
        self.groups[kind].add([c for c in columns if c not in barred and not self._lacks_parent(c)])
        if revived := self.needed().difference(self.mains.kept()):
            self.mains.write({term: np.zeros((*term.shape, self.outputs)) for term in revived})

    def drop(self, terms: Iterable[Term] = ()) -> None:
        """Drop terms for good: no later phase, and no restored weights, bring them back."""
        self.barred.update(terms)
        if self.barred:
            self.prune(t for t in self.kept() if t in self.barred or self._lacks_parent(t.features))

    def prune(self, terms: Iterable[Term]) -> None:
        """Drop terms, which a later phase may look at again."""
        terms = list(terms)
        for kind, group in self.groups.items():
            group.set_kept([term.slot for term in terms if term.kind == kind], False)

    def revive_mains(self) -> None:
        self.mains.set_kept(self.mains.candidates, True)
        self.drop()

    def _lacks_parent(self, features: tuple[int, ...]) -> bool:
        """A term goes with a main effect through which its guarantee is kept."""
        return any(
            self.mains.all[each] in self.barred for each in self.bound.intersection(features)
        )

    def frozen_kinds(self) -> set[str]:
        layers = {kind: group._flatten_layers() for kind, group in self.groups.items()}
        return {kind for kind, own in layers.items() if not all(each.trainable for each in own)}

    # Tensors

    def look_up(self, kept: ByKind) -> dict[str, Lookup]:
        return self._enforced({kind: self.groups[kind].look_up(kept[kind]) for kind in kept})

    def _enforced(self, lookups: dict[str, Lookup]) -> dict[str, Lookup]:
        for enforcer in self.enforcers if Main.kind in lookups else ():
            lookups[Main.kind] = enforcer.enforce(lookups)
        return lookups

    def _eta(self, lookups: Mapping[str, Lookup], positions: Tensor) -> tuple[Tensor, Tensor]:
        parts = ops.cast(contributions(lookups.values(), positions, self.outputs), self.dtype)
        return self.intercept + ops.sum(parts, axis=1), parts

    def call(self, positions: Tensor, cells: Sequence[Tensor], training: bool = False) -> Tensor:
        """(rows, parts, outputs): the intercept, the kept terms, and the branches."""
        with tf.init_scope():
            kept = self.by_kind()
            self.has_moved()  # It takes the seal before an outer optimizer's first step.
        # An outer optimizer expects a gradient for the weights of a kind with no terms too.
        idle = [
            w for kind, g in self.groups.items() if kind not in kept for w in g.trainable_weights
        ]
        eta, parts = self._eta(self.look_up(kept), positions)
        intercept = ops.zeros_like(eta) + self.intercept + 0 * sum(map(ops.sum, idle))
        branched = [each[:, None] for each in self.branched(cells, training)]
        return ops.concatenate([intercept[:, None], parts, *branched], axis=1)

    def branched(self, cells: Sequence[Tensor], training: bool) -> list[Tensor]:
        layers = zip(self.branches, cells, strict=True)
        return [ops.cast(layer(own, training=training), self.dtype) for layer, own in layers]

    def by_branch(self, rows: Rows) -> Iterable[tuple[BranchLayer, Array]]:
        return () if rows.cells is None else zip(self.branches, rows.cells.T, strict=True)

    def shifted(self, rows: Rows) -> Rows:
        """The rows as the tables see them, with the branches' present values in the offset."""
        values = [layer.values(cells) for layer, cells in self.by_branch(rows)]
        return replace(rows, offset=sum(values, rows.offset), cells=None) if values else rows

    def sums(self, positions: Array) -> Array:
        """The intercept and the kept terms together, on any number of rows, in float64."""
        lookups = self.look_up(self.by_kind())
        parts = chunks(len(positions), sum(len(each.terms) for each in lookups.values()))
        return np.concatenate(
            [self._eta(lookups, positions[rows])[0] for rows in parts], dtype=float
        )

    def training_pass(
        self, positions: Tensor, kept: ByKind, trains: Collection[str]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """A batch's η, and by name the penalties of a phase that `trains` these things."""
        lookups = {k: self.groups[k].look_up_batch(kept[k], positions, trains) for k in kept}
        eta, parts = self._eta(self._enforced(lookups), positions)
        return eta, self.penalties(lookups, parts, trains)

    def penalties(
        self, lookups: Mapping[str, Lookup], parts: Tensor, trains: Collection[str]
    ) -> dict[str, Tensor]:
        ends = np.cumsum([0, *(len(each.terms) for each in lookups.values())])
        values = {
            kind: parts[:, ends[place] : ends[place + 1]] for place, kind in enumerate(lookups)
        }
        found = (self.groups[k].penalties(lookups, values, trains) for k in lookups if k in trains)
        return {name: value for each in found for name, value in each.items()}

    # Plain values

    def read(self) -> dict[Term, Array]:
        """Each kept term's (*grid, outputs) table."""
        return {
            term: table[tuple(map(slice, term.shape))]
            for lookup in self.look_up(self.by_kind()).values()
            for term, table in zip(lookup.terms, np.array(lookup.tables, float), strict=True)
        }

    def write(self, tables: Mapping[Term, Array], intercept: Array) -> None:
        """Set terms' tables and the intercept, which also takes the tables' means."""
        means = (group.write(own) for group, own in self._divided(tables))
        self.intercept.assign(np.asarray(sum(means, intercept), self.dtype))

    def effects(self) -> dict[Term, Effect]:
        found = (group.effects(own) for group, own in self._divided(self.read()))
        return {term: effect for each in found for term, effect in each.items()}

    def branch_effects(self) -> dict[Term, Effect]:
        return dict(layer.effect() for layer in self.branches)

    def by_variance(self, terms: Iterable[Term]) -> list[Term]:
        """Some of the kept terms, the smallest first."""
        effects = self.effects()
        return sorted(terms, key=lambda term: np.sum(effects[term].deviation ** 2))

    def fitted(self, schema: Schema, target: Target) -> Fitted:
        intercept, dispersion = (w.numpy().astype(float) for w in (self.intercept, self.dispersion))
        effects = self.effects() | self.branch_effects()
        if self.has_moved():
            effects = {t: each._replace(errors=0 * each.errors) for t, each in effects.items()}
        return Fitted.from_standard(schema, target, intercept, effects, dispersion, self.guarantees)

    def hold(self, fitted: Fitted) -> None:
        """Take a fitted model's terms, and no others. Frozen layers are left alone."""
        scale, frozen = np.array(fitted.target.scale), self.frozen_kinds()
        effects = {
            t: each.scaled(1 / scale) for t, each in fitted.effects.items() if t.kind not in frozen
        }
        self.prune(set(self.kept()) - set(fitted.effects))
        means = sum(group.hold(own) for group, own in self._divided(effects))
        self.intercept.assign((fitted.intercept - fitted.target.center) / scale + means)
        self.dispersion.assign(fitted.dispersion / scale**2)
        self.seal.assign([self.checksum()])

    def forget_bands(self) -> None:
        """For weights that have moved since a fit finished."""
        for weight in (self.dispersion, *(group.errors for group in self.groups.values())):
            weight.assign(ops.zeros_like(weight))

    def _divided(self, by_term: Mapping[Term, Any]) -> list[tuple[Terms, dict[Term, Any]]]:
        own = (
            (g, {t: v for t, v in by_term.items() if t.kind == g.kind})
            for g in self.groups.values()
        )
        return [(group, each) for group, each in own if each]

    def watch(self) -> Callable[[], bool]:
        """A function that says whether the weights are still as they are now."""
        copies = tf.distribute.get_strategy().experimental_local_results
        read = tf.raw_ops.ReadVariableOp
        variables = [copies(w.value)[0] for w in self.weights if w.name not in UNWATCHED]
        snapshots = [(each, each.numpy().tobytes()) for each in variables]
        # This is half of one row's time. Unlike `numpy()` and `==`, these calls copy nothing.
        return lambda: all(
            snapshot.startswith(np.asarray(read(resource=each.handle, dtype=each.dtype)).data)
            for each, snapshot in snapshots
        )

    # Shapes

    @property
    def is_constrained(self) -> bool:
        return bool(self.guarantees) or any(term.has_shape for term in self.kept())

    def requirements(self, tables: Mapping[Term, Array]) -> list[Requirement]:
        return requirements(self.guarantees, tables)

    def purify(self, tables: dict[Term, Array], most: int | None = None) -> None:
        """Move each table's main-effect parts into its parents' tables. Their sum does not change.

        A pruned parent is a term again, unless there are `most` terms already.
        """
        for term in list(tables):
            for feature, on_column, on_table in list(term.purified(tables[term])):
                parent = self.mains.all[feature]
                matters = np.abs(on_table).max() > NEGLIGIBLE * np.abs(tables[term]).max()
                has_room = most is None or len(tables) < most
                if parent in tables or (has_room and matters and parent not in self.barred):
                    tables[term] = tables[term] - on_table
                    tables[parent] = tables.get(parent, 0) + on_column
