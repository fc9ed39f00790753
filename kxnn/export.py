"""A fitted model as a SavedModel of stock operations, on raw columns."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from kxnn.explain import term_order, unused
from kxnn.families import Tensor
from kxnn.files import replacing
from kxnn.scoring import Scorer
from kxnn.target import total_offset

MANIFEST = "assets.extra/kxnn.json"


def export_saved_model(scorer: Scorer, path: str | os.PathLike[str]) -> None:
    """Write the SavedModel, in place of one that is there."""
    path = Path(path)
    is_free = not path.exists() or (path.is_dir() and not any(path.iterdir()))
    if not is_free and not (path / "saved_model.pb").exists():
        raise FileExistsError(f"{path} exists and is no SavedModel. Export to a new folder.")
    columns = scorer.encoder.schema.columns
    dtypes = {column.name: "string" if column.served_as_text else "float64" for column in columns}
    shifts = {role: name or unused(role, dtypes) for role, name in scorer.target.shifts}
    dtypes |= dict.fromkeys(shifts.values(), "float64")
    aliases = input_aliases(dtypes)
    names, order = term_order(scorer)

    def explain(*inputs: Tensor) -> dict[str, Tensor]:
        cells = dict(zip(dtypes, inputs, strict=True))
        values = scorer.encoder.stack(cells)
        with tf.control_dependencies([_refuse_infinity(values, scorer)]):
            contributions = scorer.contributions(scorer.encoder.locate(values))
        eta = scorer.eta(
            contributions, total_offset({role: cells[n] for role, n in shifts.items()})
        )
        return {
            "prediction": scorer.target.prediction(eta),
            "contributions": scorer.target.squeeze(tf.gather(contributions, order, axis=1)),
        }

    def predict(*inputs: Tensor) -> dict[str, Tensor]:
        return {"prediction": explain(*inputs)["prediction"]}

    specs = [tf.TensorSpec([None], dtypes[name], alias) for name, alias in aliases.items()]
    signatures = {
        key: tf.function(function, autograph=False).get_concrete_function(*specs)
        for key, function in [("serving_default", predict), ("explain", explain)]
    }
    manifest = {
        "inputs": [{"column": n, "input": aliases[n], "dtype": dtypes[n]} for n in dtypes],
        "family": scorer.target.family.name,
        "classes": scorer.target.classes,
        "outputs": [scorer.target.describe(each) for each in range(scorer.target.outputs)],
        "intercept": scorer.intercept.tolist(),
        "terms": names,
    }
    with replacing(path) as draft:
        tf.saved_model.save(tf.Module(), str(draft), signatures)
        (draft / MANIFEST).parent.mkdir()
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def input_aliases(names: Iterable[str]) -> dict[str, str]:
    """Each column's input name: its own where TensorFlow takes that, else one with underscores."""
    names = list(names)
    aliases, taken = {}, set(names)
    for name in names:
        alias = re.sub(r"[^A-Za-z0-9_.\-]", "_", name)
        alias = alias if re.match(r"(?!self$)[A-Za-z0-9]", alias) else f"x{alias}"
        aliases[name] = name if alias == name else unused(alias, taken)
        taken.add(aliases[name])
    return aliases


def _refuse_infinity(values: Tensor, scorer: Scorer) -> tf.Operation:
    infinite = tf.reduce_any(tf.math.is_inf(values), axis=0)
    names = tf.boolean_mask(tf.constant(scorer.encoder.schema.names), infinite)
    return tf.Assert(~tf.reduce_any(infinite), ["These columns hold infinity:", names])
