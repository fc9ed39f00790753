"""A fitted model as a differentiable part of a larger one."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kxnn.data import branch_cells
from kxnn.data.target import total_offset
from kxnn.terms.fitted import INTERCEPT, OFFSET
from kxnn.utils.checks import check_choice
from kxnn.utils.types import Tensor

OUTPUTS = "mean", "eta", "terms"


def call(model: Any, inputs: Any, output: str, training: bool) -> Tensor | dict[str, Tensor]:
    check_choice("output", output, OUTPUTS)
    target, network = model.target, model.network
    positions, cells, shifts = _read(model, inputs)
    offset = total_offset({role: ops.cast(each, "float64") for role, each in shifts.items()})
    standard = ops.cast(network(positions, cells, training=training), "float64")
    intercept, parts = target.in_target_units(standard[:, 0]), standard[:, 1:] * target.scale
    if output != "terms":
        eta = intercept + ops.sum(parts, axis=1) + offset
        return eta if output == "eta" else target.family.mean(eta)
    leading = {INTERCEPT: intercept} | ({OFFSET: offset + 0 * intercept} if shifts else {})
    return leading | {name: parts[:, place] for name, place in _places(model).items()}


def output_spec(model: Any, output: str) -> Any:
    check_choice("output", output, OUTPUTS)
    terms = _places(model) if output == "terms" else ()
    names = [INTERCEPT, *[OFFSET] * bool(model.target.shifts), *terms]
    specs = {name: keras.KerasTensor((None, model.target.outputs), "float64") for name in names}
    return specs if output == "terms" else specs[INTERCEPT]


def _places(model: Any) -> dict[str, int]:
    """They are recorded, since a file's graph is read before its weights, and since training
    must not rename the ridges, which go by rank."""
    with tf.init_scope():
        if model.is_fitted:
            terms = [*model.network.kept(), *model.network.branch_effects()]
            if len(terms) != len(model.record.called):
                model.record.called = {n: terms.index(t) for n, t in model.fitted().named.items()}
    return model.record.called


def _read(model: Any, inputs: Any) -> tuple[Tensor, list[Tensor], dict[str, Tensor]]:
    """The positions, each branch's cells, and the exposure and offset."""
    schema = model.encoder.schema
    columns = model.target.shift_columns(schema.names)
    if not any(map(tf.is_tensor, keras.tree.flatten(inputs))):
        frame = schema.frame(inputs)
        model.fitted().scorer.score("eta", frame, {})  # For its warnings.
        read = zip(schema.branches, schema.branch_cells(frame).T, strict=True)
        cells = [tf.constant(branch_cells.stack(*each)) for each in read]
        return model.encoder.positions(frame), cells, model.target.read_shifts(frame, **columns)
    model.check_fitted()
    if not isinstance(inputs, Mapping):
        inputs = dict(zip(schema.names, ops.unstack(inputs, axis=1), strict=True))
    shifts = {role: ops.ravel(inputs[name]) for role, name in columns.items()}
    return model.encoder(inputs), [inputs[each.name] for each in schema.branches], shifts
