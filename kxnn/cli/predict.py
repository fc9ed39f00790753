"""`kxnn predict`: one line of CSV for each row of a table."""

import shutil
import sys
import tempfile
from argparse import Namespace
from typing import Any

import keras
import numpy as np
import pandas as pd

from kxnn.cli.cells import with_types
from kxnn.cli.outputs import MODEL_FILE
from kxnn.cli.tables import open_table, select_columns
from kxnn.cli.writing import write_csv
from kxnn.data.target import Target
from kxnn.data.unseen import no_warning, one_warning
from kxnn.models import AdditiveModel
from kxnn.utils.checks import unused
from kxnn.utils.files import exists, inside


def predict(arguments: Namespace) -> None:
    path = inside(arguments.folder, MODEL_FILE)
    if arguments.folder.endswith(".keras") and not exists(path):
        path = arguments.folder
    if not exists(path):
        raise FileNotFoundError(f"There is no model at {path}. `kxnn fit --out DIR` writes one.")
    try:
        model = keras.saving.load_model(path, compile=False)
    except Exception as error:  # Keras, zipfile, json and h5py each fail in their own way.
        raise ValueError(f"{path} is damaged, or from a newer kxnn: {str(error)[:300]}") from error
    if not isinstance(model, AdditiveModel):
        raise ValueError(f"{path} holds a Keras model that is not one of kxnn's.")
    schema = model.encoder.schema
    shifts = model.target.shift_columns(schema.names)
    names = [*schema.names, *shifts.values()]
    levels = {each.name: each.slots_by_text for each in schema.columns if each.kind == "levels"}
    # Nothing is printed unless every row can be scored.
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as lines:
        with open_table(arguments) as batches, one_warning():
            for number, batch in enumerate(batches()):
                frame = with_types(select_columns(batch, names), arguments, levels)
                write_csv(_scored(model, frame, shifts, arguments.explain), lines, number == 0)
        lines.seek(0)
        shutil.copyfileobj(lines, sys.stdout, 2**20)


def _scored(
    model: AdditiveModel, frame: pd.DataFrame, shifts: dict[str, Any], explains: bool
) -> pd.DataFrame:
    table = _predictions(model.predict(frame, **shifts), model.target)
    if explains:
        with no_warning():
            parts = model.explain(frame, **shifts)
        outputs = model.target.output_names if model.target.outputs > 1 else []
        names = [f"{term} [{output}]" for output in outputs for term in parts] or parts.columns
        parts = pd.DataFrame(parts.to_numpy().reshape(len(frame), len(names)), columns=names)
        renamed = {name: unused(name, {*table, *parts}) for name in parts if name in table}
        table = pd.concat([table, parts.rename(columns=renamed)], axis=1)
    return table


def _predictions(means: np.ndarray, target: Target) -> pd.DataFrame:
    """With several classes, the likeliest one and then each one's probability."""
    if target.outputs == 1:
        return pd.DataFrame({"prediction": means})
    table = pd.DataFrame(means, columns=list(map(target.describe, range(target.outputs))))
    if target.classes:
        table.insert(0, "prediction", np.array(target.classes)[means.argmax(axis=1)])
    return table
