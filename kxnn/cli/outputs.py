"""What `kxnn fit` writes."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import tensorflow as tf

from kxnn.cli.writing import write_csv
from kxnn.export.saved_model import check_export_folder
from kxnn.models import AdditiveModel
from kxnn.utils.files import drafting, exists, inside

MODEL_FILE, SERVING, REPORT, TABLES = OUTPUTS = "model.keras", "serving/1", "report.html", "tables"


def check_folder(folder: str, overwrite: bool) -> None:
    if exists(folder) and not tf.io.gfile.isdir(folder):
        raise NotADirectoryError(f"--out must be a folder, but {folder} is a file.")
    if exists(tables := inside(folder, TABLES)) and not exists(inside(tables, "gap.csv")):
        raise FileExistsError(f"{tables} was not written by kxnn. Choose another --out.")
    check_export_folder(inside(folder, SERVING))
    for path in (inside(folder, name) for name in OUTPUTS):
        if exists(path) and not overwrite:
            raise FileExistsError(f"{path} exists. Pass --overwrite, or another --out.")


def write_outputs(
    model: AdditiveModel, folder: str, rows: pd.DataFrame, target: str, scored: str, **roles: Any
) -> None:
    """Write all of them, and only then put them in the place of older ones."""
    # Only this command needs matplotlib and scikit-learn, which are slow to import.
    from kxnn.reporting import report

    tables = inside(folder, TABLES)
    outdated = {TABLES: _earlier_tables(tables)}
    with ExitStack() as stack:
        drafts = {
            name: stack.enter_context(drafting(inside(folder, name), outdated.get(name, ())))
            for name in OUTPUTS
        }
        model.save(drafts[MODEL_FILE])
        model.export(drafts[SERVING])
        report(model, rows, target, drafts[REPORT], scored=scored, **roles)
        _write_rating_tables(model, rows, drafts[TABLES])
        for name in {each.name for each in drafts[TABLES].iterdir()} - outdated[TABLES]:
            if exists(path := inside(tables, name)):
                raise FileExistsError(f"{path} was not written by kxnn. Move or rename it.")


def _earlier_tables(folder: str) -> set[str]:
    """The files that an earlier run wrote. Its gap.csv lists the terms in their order."""
    if not exists(inside(folder, "gap.csv")):
        return set()
    with tf.io.gfile.GFile(inside(folder, "gap.csv"), "rb") as file:
        terms = pd.read_csv(file, dtype=str, keep_default_na=False).iloc[:, 0].unique()
    return {"base.csv", "gap.csv", "indices.csv", "pooled.csv", *_file_names(terms)}


def _file_names(terms: Iterable[str]) -> list[str]:
    plain = (re.sub(r"[^A-Za-z0-9]+", "_", term)[:60] for term in terms)
    return [f"{rank:02}_{name}.csv" for rank, name in enumerate(plain, start=1)]


def _write_rating_tables(model: AdditiveModel, rows: pd.DataFrame, folder: Path) -> None:
    files: dict[str, list[pd.DataFrame]] = {}
    for output in model.target.output_names:
        rating = model.rating_tables(rows, output=output)
        own = {"base.csv": rating.base.to_frame().T, "gap.csv": rating.gap.reset_index()}
        extras = {"indices.csv": rating.indices, "pooled.csv": rating.pooled}
        own |= {name: table for name, table in extras.items() if len(table)}
        own |= zip(_file_names(rating), rating.values(), strict=True)
        for name, table in own.items():
            files.setdefault(name, []).append(
                table.assign(output=output) if model.target.outputs > 1 else table
            )
    folder.mkdir()
    for name, parts in files.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            write_csv(pd.concat(parts), file)
