"""xNN and ExNN: ridge functions on free or on orthonormal projections."""

from typing import Any, ClassVar

import pandas as pd

from kxnn import explain
from kxnn.callbacks import CayleyStep, EarlyStopping, Pruning
from kxnn.families import register
from kxnn.layers import Projection
from kxnn.layers.ridges import Ridges
from kxnn.layers.terms import MainEffects, Terms
from kxnn.models.base import AdditiveModel
from kxnn.models.recipes import tuning
from kxnn.names import check_size
from kxnn.schema import Schema
from kxnn.training.run import Phase

DEFAULT_RIDGES = {"newton": 16, "random": 10}


class RidgeModel(AdditiveModel):
    """η = intercept + Σ β_j h_j(w_jᵀx), on the standardised numeric columns.

    Levels, blanks and special codes have effects of their own beside the ridges. It takes the
    arguments of `AdditiveModel`, and these.

    Args:
        n_ridges: The most ridges. Pruning decides how many stay.
        monotone_ridges: Whether each ridge function must be monotone.
        sparsity: In the Newton start, the squared z-score that a direction's weight needs to be
            other than 0. By default it grows with the number of weights; 0 leaves W dense.
        ridge_df: In the Newton start, each ridge function's degrees of freedom. By default the
            evidence chooses them.
        l1_projection: In backpropagation, the weight of Σ|W|.
        l1_output: In backpropagation, the weight of Σ|β|.
        smoothness: In backpropagation, the weight of the normalised ridges' roughness.
    """

    orthogonal: ClassVar[bool]

    def __init__(
        self,
        *,
        n_ridges: int | None = None,
        monotone_ridges: bool = False,
        sparsity: float | None = None,
        ridge_df: float | None = None,
        l1_projection: float = 1e-3,
        l1_output: float = 2e-2,
        smoothness: float = 1e-7,
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        check_size("n_ridges", n_ridges)
        self.n_ridges, self.monotone_ridges = n_ridges, monotone_ridges
        self.sparsity, self.ridge_df, self.smoothness = sparsity, ridge_df, smoothness
        self.l1_projection, self.l1_output = l1_projection, l1_output

    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        numeric = [index for index, column in enumerate(schema.columns) if len(column.knots) > 1]
        mains = MainEffects(schema.axes, flat=numeric, **network)
        if not numeric:
            return [mains]
        count = self.n_ridges or min(
            DEFAULT_RIDGES[self.init], len(numeric) + 2 * (not self.orthogonal)
        )
        projection = Projection(
            count,
            self.orthogonal,
            self.l1_projection,
            self.seed,
            name="projection",
            dtype=self.dtype,
        )
        network |= {
            "smoothness": self.smoothness,
            "monotone": "increasing" if self.monotone_ridges else None,
        }
        return [
            mains,
            Ridges(
                schema.axes,
                numeric,
                projection,
                self.sparsity,
                self.ridge_df,
                self.l1_output,
                **network,
            ),
        ]

    def make_phases(self) -> list[Phase]:
        callbacks = [*[CayleyStep()] * self.orthogonal, EarlyStopping(), Pruning()]
        return [
            Phase(
                "fit",
                ["main", "ridge", "directions"],
                callbacks,
                newton=self.init == "newton",
                patience=40,
                plateau=12,
            ),
            tuning(self, ["main", "ridge"]),
        ]

    def directions(self, raw: bool = False) -> pd.DataFrame:
        """Numeric features by kept ridges, the most important ridge first.

        Columns have length 1 on the standardised features, and their largest weight is positive.
        With `raw`, they are per raw unit of each feature instead.
        """
        return explain.direction_table(self.scorer(), raw)


@register
class XNN(RidgeModel):
    """Ridges on free directions (Vaughan, Sudjianto, Brahimi, Chen and Nair, 2018)."""

    orthogonal = False


@register
class ExNN(RidgeModel):
    """Sparse, smooth ridges on orthonormal directions (Yang, Zhang and Sudjianto, 2020)."""

    orthogonal = True
