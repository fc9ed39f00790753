"""HybridNet: GAMI-Net's curves and pairs, with triples and xNN's ridges."""

from dataclasses import replace
from math import comb
from typing import Any

from kxnn.callbacks import EarlyStopping, Pruning
from kxnn.callbacks.beyond_pairs import BeyondPairs
from kxnn.data.schema import Schema
from kxnn.layers import Projection
from kxnn.maths.kernels import Prior
from kxnn.models.gaminet import GAMINet, number_pairs
from kxnn.terms.group import Terms
from kxnn.terms.ridges import Ridges, ridge_columns
from kxnn.terms.sides import Side
from kxnn.terms.triples import Triples
from kxnn.training.phases import Phase
from kxnn.utils.checks import check_count
from kxnn.utils.types import register


@register
class HybridNet(GAMINet):
    """η = intercept + curves + pairs + triples + ridges. The simpler kind wins a tie.

    A triple is what three columns do together, beyond their pairs. A ridge is a curve in a weighted
    sum of two to eight numeric columns. Columns in `monotone`, `curvature`, `keep` and `smooth`
    stay out of ridges, and no term holds both columns of a forbidden pair.
    It takes the arguments of `GAMINet`, and these.

    Args:
        triples: The most triples. The evidence decides how many stay.
        n_ridges: The most ridges, likewise.
    """

    def __init__(self, *, triples: int = 40, n_ridges: int = 24, **shared: Any) -> None:
        super().__init__(**shared)
        check_count("triples", triples)
        check_count("n_ridges", n_ridges)
        self.triples, self.n_ridges = int(triples), int(n_ridges)

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        groups = super().make_terms(schema, **network)
        forbidden = number_pairs(self.forbidden_pairs, schema, "forbidden_pairs")
        if room := min(self.triples, comb(sum(axis.size > 1 for axis in schema.axes), 3)):
            rules: dict[str, Any] = {"heredity": self.heredity, "forbidden": forbidden}
            groups.append(Triples(schema, room, **rules, **network))
        apart = {*self.monotone, *self.curvature, *self.keep, *self.smooth}
        columns = ridge_columns(schema, apart)
        if self.n_ridges and len(columns) > 1:
            projection = Projection(
                self.n_ridges, seed=self.seed, name="projection", dtype=self.dtype
            )
            sides = [Side.clipped(schema.columns[each], each) for each in columns]
            groups.append(Ridges(schema, sides, projection, Prior(), 0.0, False, **network))
            groups[-1].set_kept(range(self.n_ridges), False)
            groups[-1].forbidden = forbidden
        return groups

    def make_phases(self) -> list[Phase]:
        newton, kinds = self.init == "newton", ["main", "pair", "triple", "ridge"]
        steering = [BeyondPairs(), EarlyStopping(), Pruning()]
        *earlier, tuning = super().make_phases()
        beyond = Phase("beyond", kinds, steering, newton, 5 if newton else 1)
        return [*earlier, beyond, replace(tuning, trains=kinds)]
