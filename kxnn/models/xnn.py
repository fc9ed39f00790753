"""xNN and ExNN: ridge functions on free or on orthonormal projections."""

from dataclasses import replace
from typing import Any, ClassVar

from kxnn.callbacks import CayleyStep, EarlyStopping, Pruning
from kxnn.callbacks.directions import DirectionSearch
from kxnn.callbacks.redundancy import Redundancy
from kxnn.data.schema import Schema
from kxnn.layers import Projection
from kxnn.maths.kernels import Prior
from kxnn.models.additive import AdditiveModel
from kxnn.terms.group import Terms
from kxnn.terms.mains import MainEffects
from kxnn.terms.ridges import DIRECTIONS, Ridges, ridge_columns
from kxnn.terms.sides import Side
from kxnn.training.phases import Phase
from kxnn.utils.checks import check_size
from kxnn.utils.types import register

DEFAULT_RIDGES = {"newton": 16, "random": 10}


class RidgeModel(AdditiveModel):
    """η = intercept + Σ β_j h_j(w_jᵀx), on the standardised numeric columns.

    Levels, blanks and special codes have effects of their own beside the ridges, and so have the
    columns in `keep` and `smooth`. It takes the arguments of `AdditiveModel`, and these.

    Args:
        n_ridges: The most ridges. Pruning decides how many stay.
        monotone_ridges: Whether each ridge function must be monotone.
        sparsity: In the Newton start, the squared z-score that a direction's weight needs to be
            other than 0. By default it grows with the number of weights; 0 leaves W dense.
        ridge_df: In the Newton start, each ridge function's degrees of freedom. By default the
            evidence chooses them.
        l1_projection: In backpropagation, the weight of Σ|W|; by default 0.001.
        l1_output: In backpropagation, the weight of Σ|β|; by default 0.02.
        smoothness: In backpropagation, the weight of the normalised ridges' roughness; 1e-7.
    """

    orthogonal: ClassVar[bool]
    penalty_defaults: ClassVar = {"l1_projection": 1e-3, "l1_output": 2e-2, "smoothness": 1e-7}

    def __init__(
        self,
        *,
        n_ridges: int | None = None,
        monotone_ridges: bool = False,
        sparsity: float | None = None,
        ridge_df: float | None = None,
        l1_projection: float | None = None,
        l1_output: float | None = None,
        smoothness: float | None = None,
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        check_size("n_ridges", n_ridges)
        self.n_ridges, self.monotone_ridges = n_ridges, monotone_ridges
        self.sparsity, self.ridge_df, self.smoothness = sparsity, ridge_df, smoothness
        self.l1_projection, self.l1_output = l1_projection, l1_output
        if self.init == "random" and self.given(["sparsity", "ridge_df"]):
            raise ValueError(
                "sparsity and ridge_df are for Newton steps. With init='random', use l1_projection "
                "and smoothness."
            )

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        numeric = ridge_columns(schema, {*self.keep, *self.smooth})
        mains = MainEffects(schema, flat=numeric, **network)
        if not numeric:
            return [mains]
        count = self.n_ridges or min(
            DEFAULT_RIDGES[self.init], len(numeric) + 2 * (not self.orthogonal)
        )
        projection = Projection(
            count,
            self.orthogonal,
            self.setting("l1_projection"),
            self.seed,
            name="projection",
            dtype=self.dtype,
        )
        network |= {
            "smoothness": self.setting("smoothness"),
            "monotone": "increasing" if self.monotone_ridges else None,
        }
        options = Prior(self.ridge_df), self.setting("l1_output"), self.init == "random"
        sides = [Side.whole(schema.columns[each], each) for each in numeric]
        return [mains, Ridges(schema, sides, projection, *options, **network)]

    def make_phases(self) -> list[Phase]:
        kinds = ["main", "ridge"]
        moving = (
            [*kinds, DIRECTIONS],
            [*[CayleyStep()] * self.orthogonal, EarlyStopping(), Pruning()],
        )
        tuning = Phase("tune", kinds, [EarlyStopping()])
        if self.init == "random":
            first = Phase("fit", *moving, patience=40, plateau=12)
            if not self.orthogonal:
                first = replace(first, callbacks=[*first.callbacks, Redundancy()], rounds=4)
            return [first, tuning]
        first = Phase("fit", kinds, [DirectionSearch(self.sparsity), Pruning()], newton=True)
        # The L1 penalties act only while the directions move.
        is_penalised = self.given(["l1_projection", "l1_output"])
        return [first, Phase("tune", *moving) if is_penalised else tuning]


@register
class XNN(RidgeModel):
    """Ridges on free directions (Vaughan, Sudjianto, Brahimi, Chen and Nair, 2018)."""

    orthogonal = False


@register
class ExNN(RidgeModel):
    """Sparse, smooth ridges on orthonormal directions (Yang, Zhang and Sudjianto, 2020)."""

    orthogonal = True
