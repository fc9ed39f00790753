"""A readable stand-in for a black box."""

from typing import Any, NamedTuple

import numpy as np

from kxnn import families
from kxnn.data.frames import as_frame
from kxnn.data.rows import hold_out
from kxnn.data.units import find_units, named_units, read_groups
from kxnn.models import AdditiveModel


class Surrogate(NamedTuple):
    """A model fitted to a black box's predictions, and how closely it follows them."""

    model: AdditiveModel
    fidelity: float
    """R² against the black box on the held-out rows."""
    rmse: float
    """The root mean squared gap on those rows."""


def surrogate(
    model: AdditiveModel, black_box: Any, x: Any, test_share: float = 0.2, **fit_options: Any
) -> Surrogate:
    """Fit `model` to a black box's predictions on `x`, and score it on rows held out from that.

    `black_box` is a function of the table, or has `predict`. If it has `predict_proba` for two
    classes, the model learns the second one's probability, on the logit scale.
    """
    frame = as_frame(x)
    if hasattr(black_box, "predict_proba"):
        outputs = np.asarray(black_box.predict_proba(x), float)[:, 1:]
        model.family = families.Binomial() if model.family == "auto" else model.family
    else:
        outputs = np.asarray(getattr(black_box, "predict", black_box)(x), float)
    if outputs.size != len(frame):
        raise ValueError("A surrogate needs one number per row. Pass a function that picks one.")
    if not 0 < test_share < 1:
        raise ValueError(f"test_share must be between 0 and 1: got {test_share}.")
    outputs = outputs.ravel()
    groups = fit_options.get("groups")
    units = (
        find_units(frame, outputs, model.categorical)
        if groups is None
        else named_units(read_groups(groups, frame))
    )
    held = hold_out(outputs[:, None], test_share, np.random.default_rng(model.seed), units)
    if not isinstance(groups, str | None):
        fit_options["groups"] = np.asarray(groups)[~held]
    model.fit(frame[~held], outputs[~held], **fit_options)
    error = float(np.mean((model.predict(frame[held]) - outputs[held]) ** 2))
    return Surrogate(model, 1 - error / (float(outputs[held].var()) or np.nan), error**0.5)
