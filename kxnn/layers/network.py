"""The additive predictor that every model shares: an intercept and groups of terms."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import keras
import numpy as np
from keras import ops
from scipy import sparse

from kxnn.families import Tensor
from kxnn.layers import grids
from kxnn.layers.grids import Slots
from kxnn.layers.guarantees import Guarantee, menders
from kxnn.layers.hidden import FullPrecision, add_filled
from kxnn.layers.ridges import Ridges
from kxnn.layers.terms import Lookup, MainEffects, Pairs, Term, Terms
from kxnn.maths.axes import Array, chunks
from kxnn.maths.shapes import Requirement
from kxnn.maths.threads import in_threads

Lookups: TypeAlias = dict[str, Lookup]
"""A `Lookup` for each kind of term in use."""


class AdditiveNetwork(FullPrecision):
    """η less the offset, in standard units, from the encoder's positions."""

    def __init__(
        self, groups: Sequence[Terms], outputs: int, guarantees: Sequence[Guarantee]
    ) -> None:
        super().__init__(name="network", dtype=groups[0].dtype)
        self.groups = {group.kind: group for group in groups}
        self.guarantees = tuple(guarantees)
        self.menders = tuple(menders(guarantees, self.dtype))
        self.mains.bent = {each.feature for each in guarantees if not each.is_monotone}
        self.intercept = add_filled(self, "intercept", np.zeros(outputs), trainable=True)
        self.dispersion = add_filled(self, "dispersion", np.zeros(outputs))
        """In standard units. It is 0 until a fit has finished."""
        self.progress = add_filled(self, "progress", np.array([-1, 0]))
        """The training phase, or -1 before any, and its round. It lets a backup resume."""
        self.barred: set[tuple[str, tuple[int, ...]]] = set()
        """The kinds and columns of the terms that were dropped for good."""
        self.built = True

    @property
    def mains(self) -> MainEffects:
        mains = self.groups["main"]
        assert isinstance(mains, MainEffects)
        return mains

    @property
    def pairs(self) -> Pairs | None:
        pairs = self.groups.get("pair")
        return pairs if isinstance(pairs, Pairs) else None

    @property
    def ridges(self) -> Ridges | None:
        ridges = self.groups.get("ridge")
        return ridges if isinstance(ridges, Ridges) else None

    @property
    def is_finished(self) -> bool:
        """Whether a fit has run to its end."""
        return bool(self.dispersion.numpy().all())

    @property
    def is_constrained(self) -> bool:
        return bool(self.guarantees or (self.ridges is not None and self.ridges.networks.monotone))

    def requirements(self, tables: Mapping[Term, Array]) -> list[Requirement]:
        """The shapes that the kept terms must have, given one output's flattened tables."""
        on_ridges = [] if self.ridges is None else self.ridges.requirements(tables)
        return [each.requirement(list(tables)) for each in self.guarantees] + on_ridges

    def scoring_weights(self) -> list[keras.Variable]:
        """The weights that a row's score depends on."""
        records = {"dispersion", "spread", "errors"}
        return [weight for weight in self.weights if weight.name not in records]

    def kept(self, kinds: Collection[str] | None = None) -> list[Term]:
        """The kept terms, in the order of `contributions`."""
        groups = [g for kind, g in sorted(self.groups.items()) if kinds is None or kind in kinds]
        return [term for group in groups for term in group.kept()]

    def kept_slots(self) -> dict[str, Slots]:
        slots = {kind: group.kept_slots() for kind, group in self.groups.items()}
        return {kind: kept for kind, kept in slots.items() if len(kept)}

    def add_pairs(self, pairs: Sequence[tuple[int, int]]) -> None:
        """Start fitting more pairs, with the main effects through which guarantees are kept."""
        assert self.pairs is not None
        self.pairs.add(pairs)
        needed = {each.feature for each in self.guarantees}.intersection(np.ravel(pairs).tolist())
        revived = np.setdiff1d(sorted(needed), self.mains.kept_slots()).astype(int)
        grids.put(self.mains.combination.kernel, revived, 0.0)
        self.mains.set_kept(revived, True)

    def needed(self) -> set[Term]:
        """The main effects through which the kept pairs' guarantees are kept."""
        bound = {each.feature for each in self.guarantees}
        pairs = self.kept(["pair"]) if bound else []
        return {Term("main", f, (f,)) for pair in pairs for f in bound.intersection(pair.features)}

    def forced(self) -> set[Term]:
        forced = self.pairs.rules.forced if self.pairs is not None else ()
        return {term for term in self.kept(["pair"]) if term.features in forced}

    def frozen_kinds(self) -> set[str]:
        layers = {kind: group._flatten_layers() for kind, group in self.groups.items()}
        return {kind for kind, own in layers.items() if not all(each.trainable for each in own)}

    def revive_mains(self) -> None:
        terms = (Term("main", slot, (slot,)) for slot in self.mains.candidates.tolist())
        self.mains.set_kept([term.slot for term in terms if not self.is_barred(term)], True)

    def is_barred(self, term: Term) -> bool:
        """A pair goes with a main effect through which its guarantee is kept."""
        bound = {each.feature for each in self.guarantees}.intersection(term.features)
        parents = {("main", (feature,)) for feature in bound}
        return not self.barred.isdisjoint({(term.kind, term.features), *parents})

    def drop(self, terms: Iterable[Term] = ()) -> None:
        """Drop terms for good: no later phase, and no restored weights, bring them back."""
        self.barred.update((term.kind, term.features) for term in terms)
        if self.barred:
            self.prune(filter(self.is_barred, self.kept()))

    def prune(self, terms: Iterable[Term]) -> None:
        """Drop terms, which a later phase may look at again."""
        terms = list(terms)
        for kind, group in self.groups.items():
            group.set_kept([term.slot for term in terms if term.kind == kind], False)

    def tabulate(self, slots: Mapping[str, Slots] | None = None, mended: bool = True) -> Lookups:
        """Run the subnetworks of `slots` on their knots; by default those of the kept terms."""
        slots = self.kept_slots() if slots is None else slots
        lookups = {kind: self.groups[kind].tabulate(each) for kind, each in slots.items()}
        return self.mend(lookups) if mended else lookups

    def mend(self, lookups: Lookups) -> Lookups:
        """Make every guarantee hold, in place."""
        for mender in self.menders if "main" in lookups else ():
            lookups["main"]["tables"] = mender.mend(lookups["main"], lookups.get("pair"))
        return lookups

    def look_up(self, lookups: Lookups, positions: Tensor) -> dict[str, Tensor]:
        return {
            kind: self.groups[kind].look_up(lookups[kind], positions) for kind in sorted(lookups)
        }

    def contributions(self, lookups: Lookups, positions: Tensor) -> Tensor:
        """The (rows, terms, outputs) values of the terms."""
        nothing = ops.zeros((ops.shape(positions)[0], 0, self.intercept.shape[0]), self.dtype)
        return ops.concatenate([nothing, *self.look_up(lookups, positions).values()], axis=1)

    def sums(self, positions: Array) -> Array:
        """The (rows, outputs) float64 sums of the intercept and the kept terms."""
        lookups = self.tabulate()
        parts = (
            np.asarray(self.contributions(lookups, positions[rows])).sum(axis=1, dtype=float)
            for rows in chunks(len(positions), len(self.kept()))
        )
        return np.concatenate(list(parts)) + self.intercept.numpy()

    def designs(self, terms: Sequence[Term], positions: Array) -> list[sparse.csr_array]:
        """Each term's (rows, cells) interpolation matrix."""
        return in_threads(lambda t: self.groups[t.kind].design(t, positions), terms, len(positions))

    def call(self, positions: Tensor) -> Tensor:
        lookups = self.tabulate(dict.fromkeys(self.groups))
        return self.intercept + ops.sum(self.contributions(lookups, positions), axis=1)

    def training_pass(
        self, positions: Tensor, slots: Mapping[str, Slots], trains: Collection[str]
    ) -> tuple[Tensor, Tensor]:
        """A batch's (rows, outputs) sums, and the penalties of the kinds in `trains`."""
        lookups = {k: self.groups[k].tabulate_batch(slots[k], positions, trains) for k in slots}
        values = self.look_up(self.mend(lookups), positions)
        total = sum((ops.sum(each, axis=1) for each in values.values()), self.intercept[None])
        return total, sum(self.penalties(lookups, values, slots, trains).values())

    def penalties(
        self,
        lookups: Lookups,
        values: dict[str, Tensor],
        slots: Mapping[str, Slots],
        trains: Collection[str],
    ) -> dict[str, Tensor]:
        """By name, what a phase adds to the loss of a batch with these contributions."""
        found: dict[str, Tensor] = {}
        for kind in (kind for kind in slots if kind in trains):
            found |= self.groups[kind].penalties(lookups[kind], slots[kind], trains)
        if self.pairs is not None and self.pairs.clarity and {"main", "pair"} <= set(slots):
            found["clarity"] = self.pairs.clarity * _overlap(values, lookups)
        return found

    def read(self, mended: bool = True) -> dict[Term, Array]:
        """Each kept term's (*grid, outputs) table."""
        tables = {}
        for kind, lookup in sorted(self.tabulate(mended=mended).items()):
            group = self.groups[kind]
            for term, table in zip(group.kept(), np.array(lookup["tables"], float), strict=True):
                tables[term] = table[group.cells(term)]
        return tables

    def write(self, tables: Mapping[Term, Array], intercept: Array) -> None:
        """Set terms' tables and the intercept, which also takes the tables' means."""
        for kind, group in self.groups.items():
            own = {term: table for term, table in tables.items() if term.kind == kind}
            if own:
                intercept = intercept + group.assign(own)
        self.intercept.assign(np.asarray(intercept, self.dtype))

    def variances(self) -> dict[Term, float]:
        """Each kept term's variance over the training rows, summed over outputs."""
        by_slot = {
            kind: np.sum(
                (g.combination.kernel.numpy() * g.spread.numpy().astype(float)) ** 2, axis=1
            )
            for kind, g in self.groups.items()
        }
        return {term: float(by_slot[term.kind][term.slot]) for term in self.kept()}


def _overlap(values: dict[str, Tensor], lookups: Lookups) -> Tensor:
    """The marginal clarity penalty: Σ |mean(h_j f_jk)| over each pair and its two parents."""
    rows = ops.cast(ops.shape(values["main"])[0], values["main"].dtype)
    products = grids.across_replicas(
        ops.einsum("nmo,npo->mpo", values["main"], values["pair"]) / rows
    )
    sides = ops.reshape(lookups["pair"]["columns"], (1, -1, 2))
    is_parent = ops.any(lookups["main"]["columns"][:, None, None] == sides, axis=-1, keepdims=True)
    return ops.sum(ops.abs(products) * ops.cast(is_parent, products.dtype))
