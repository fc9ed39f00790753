"""The price of simplicity: a model with fewer terms, and what each number of terms costs."""

import warnings
from dataclasses import replace
from typing import Any

import pandas as pd

from kxnn.callbacks.simplifying import LossByTerms
from kxnn.models import branch_copies, fitting
from kxnn.utils.alerts import NoTermsWarning
from kxnn.utils.checks import check_count

HELD_OUT = 0.2
MOST_EPOCHS = 100_000
"""Over all steps, each of which stops early."""


def simplified(model: Any, x: Any, y: Any, max_terms: int, options: dict[str, Any]) -> Any:
    """A copy takes up its fit again at the phase that limits the terms, as a backup would."""
    copy = copied(model, max_terms)
    copy.record.tuning = ""
    copy.network.forget_bands()
    copy.network.progress.assign([len(fitting.recipe(copy)) - 2, 0])
    copy.fit(x, y, **{"verbose": 0} | as_fitted(model, options))
    return copy


def loss_by_terms(model: Any, x: Any, y: Any, options: dict[str, Any]) -> pd.DataFrame:
    """A new fit, since the model's own terms were chosen with the help of all its rows."""
    split, given = options.get("validation_split"), options.get("callbacks") or []
    if split == 0 and options.get("validation_data") is None:
        raise ValueError("The loss is that of held-out rows, so validation_split must be above 0.")
    fresh = {
        name: branch_copies.copied(each, is_fresh=True) for name, each in model.branches.items()
    }
    copy, walk = _like(model, max_terms=None, branches=fresh), LossByTerms()
    own = {"validation_split": split or HELD_OUT, "callbacks": [given, walk]}
    with warnings.catch_warnings(action="ignore", category=NoTermsWarning):
        copy.fit(x, y, **{"verbose": 0, "epochs": MOST_EPOCHS} | as_fitted(model, options) | own)
    table = pd.DataFrame(walk.path, columns=["terms", "loss", "dropped"])
    table.insert(2, "excess", (table.loss - table.loss.min()) / abs(table.loss.min()))
    table.attrs["loss"] = copy.target.family.loss_name if copy.loss is None else "loss"
    return table


def copied(model: Any, max_terms: int) -> Any:
    """A fitted model's copy, with this setting. It still has all its terms."""
    check_count("max_terms", max_terms, 1)
    fitted, copy = model.fitted(), _like(model, max_terms=max_terms)
    copy.build_for(fitted.schema, fitted.target)
    copy.set_weights(model.get_weights())
    copy.record = replace(model.record)
    return copy


def _like(model: Any, **changes: Any) -> Any:
    """An unfitted model with the same arguments, but for these, and compiled in the same way."""
    settings = {name: getattr(model, name) for name in model.argument_names()}
    with model.distribute_strategy.scope():
        copy = type(model)(**settings | changes, dtype=model.dtype_policy)
        if model.compiled:
            optimizer = type(model.optimizer).from_config(model.optimizer.get_config())
            own = {"optimizer": None if model.owns_optimizer else optimizer}
            copy.compile(**model._compile_config.config | own | {"jit_compile": model.jit_choice})
    return copy


def as_fitted(model: Any, options: dict[str, Any]) -> dict[str, Any]:
    """These arguments of `fit`, with the weights, groups and shifts that the model's own had."""
    own = dict(model.target.shifts) | model.record.weighting if model.is_fitted else {}
    for name in (name for name in own if own[name] is None and name not in options):
        raise ValueError(f"The model was fitted with values for {name}. Pass {name}= here too.")
    return own | options
