"""GAMI-Net: main effects and pairs."""

from collections.abc import Sequence
from math import comb
from typing import Any, ClassVar

from kxnn.callbacks import EarlyStopping, InteractionScreening, Pruning
from kxnn.callbacks.screening import read_heredity
from kxnn.data.schema import Schema
from kxnn.models.additive import AdditiveModel
from kxnn.terms.group import Terms
from kxnn.terms.interactions import Pairs
from kxnn.terms.mains import MainEffects
from kxnn.training.phases import Phase
from kxnn.utils.checks import check_count
from kxnn.utils.types import register

MOST_PAIRS = {"newton": 200, "random": 40}


@register
class GAMINet(AdditiveModel):
    """η = intercept + Σ β_j h_j(x_j) + Σ β_jk f_jk(x_j, x_k) (Yang, Zhang and Sudjianto, 2020).

    It takes the arguments of `AdditiveModel`, and these.

    Args:
        interactions: The most pairs that screening may add. By default the evidence decides, up
            to 200.
        heredity: "none" tries all pairs, "weak" those with one kept parent, and "strong" those
            with two. True is "weak", and False "none".
        forced_pairs: Pairs of column names that are always fitted and never pruned.
        forbidden_pairs: Pairs of column names that are never fitted.
        clarity: Weight of the marginal clarity penalty, Σ |mean(h_j f_jk)|, in backpropagation;
            by default 0.1.
    """

    penalty_defaults: ClassVar = {"clarity": 0.1}

    def __init__(
        self,
        *,
        interactions: int | None = None,
        heredity: str | bool = "none",
        forced_pairs: Sequence[Sequence[str]] = (),
        forbidden_pairs: Sequence[Sequence[str]] = (),
        clarity: float | None = None,
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        check_count("interactions", 0 if interactions is None else interactions)
        self.interactions = None if interactions is None else int(interactions)
        heredity = read_heredity(heredity)
        self.heredity, self.clarity = heredity, clarity
        self.forced_pairs, self.forbidden_pairs = map(_name_pairs, (forced_pairs, forbidden_pairs))
        for pair in set(self.forced_pairs) & set(self.forbidden_pairs):
            raise ValueError(f"The pair {pair} is both forced and forbidden.")

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        forced = number_pairs(self.forced_pairs, schema, "forced_pairs")
        forbidden = number_pairs(self.forbidden_pairs, schema, "forbidden_pairs")
        mains = MainEffects(schema, **network)
        forced = frozenset(pair for pair in forced if set(pair) <= set(mains.candidates))
        most = MOST_PAIRS[self.init] if self.interactions is None else self.interactions
        capacity = min(most + len(forced), comb(len(mains.candidates), 2))
        if not capacity:
            return [mains]
        rules = self.heredity, forbidden, forced
        return [mains, Pairs(schema, capacity, *rules, clarity=self.setting("clarity"), **network)]

    def make_phases(self) -> list[Phase]:
        judging, kinds = [EarlyStopping(), Pruning()], ["main", "pair"]
        screening = [InteractionScreening(), *judging]
        if self.init == "random":
            return [
                Phase("mains", ["main"], judging),
                Phase("pairs", kinds, screening, patience=20, plateau=8),
                Phase("tune", kinds, [EarlyStopping()], patience=30, plateau=7, rate=8e-3),
            ]
        return [
            Phase("mains", ["main"], judging, newton=True),
            Phase("pairs", ["pair"], screening, newton=True, rounds=8),
            Phase("tune", kinds, [EarlyStopping()]),
        ]


def _name_pairs(pairs: Sequence[Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    is_one_pair = len(pairs) == 2 and all(isinstance(each, str) for each in pairs)
    pairs = [tuple(map(str, pairs))] if is_one_pair else pairs
    for pair in pairs:
        if isinstance(pair, str) or len(pair) != 2 or pair[0] == pair[1]:
            raise ValueError(f"A pair is two different column names, as ('a', 'b'): got {pair!r}.")
    return tuple(tuple(sorted(map(str, pair))) for pair in pairs)


def number_pairs(
    pairs: Sequence[Sequence[str]], schema: Schema, argument: str
) -> frozenset[tuple[int, int]]:
    numbered = ([schema.index(name, argument) for name in pair] for pair in pairs)
    return frozenset((min(pair), max(pair)) for pair in numbered)
