"""`kxnn fit`: from a table to a folder with the model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kxnn import families
from kxnn.cli.tables import find_column, read_table, with_types
from kxnn.files import replacing
from kxnn.models import EBM, MODELS
from kxnn.schema import as_vector
from kxnn.schema.cells import distinct_texts, level_number, sorted_order
from kxnn.training.rows import hold_out

MODEL_FILE, SERVING = "model.keras", "serving/1"


def fit(arguments: Namespace) -> None:
    _check_out(arguments.out, arguments.overwrite)
    frame = read_table(arguments.table, arguments)

    def column(name: str | None) -> Any:
        return None if name is None else find_column(name, frame.columns)

    target = column(arguments.target)
    roles: dict[str, Any] = {
        "sample_weight": column(arguments.weight),
        "offset": column(arguments.offset),
        "exposure": column(arguments.exposure),
    }
    categorical = list(map(column, arguments.categorical))
    frame = frame.drop(columns=list(map(column, arguments.drop)))
    frame = with_types(frame, arguments, dict.fromkeys(categorical, ())).dropna(how="all")
    model = (MODELS | {"ebm": EBM})[arguments.model](
        family=_family(arguments),
        positive_class=arguments.positive_class,
        categorical=categorical,
        special_values={column(name): _codes(text) for name, text in arguments.special_values},
        monotone={column(name): shape for name, shape in arguments.monotone},
        curvature={column(name): shape for name, shape in arguments.curvature},
        seed=arguments.seed,
    )
    held = _test_rows(as_vector(target, "the target", frame), arguments.test_share, arguments.seed)
    class_weight = {label: float(weight) for label, weight in arguments.class_weight}
    model.fit(
        frame[~held],
        target,
        class_weight=class_weight,
        verbose=0 if arguments.quiet else "auto",
        **roles,
    )

    print()
    model.summary()
    if held.any():
        loss = model.evaluate(frame[held], target, **roles)
        print(f"\nOn {held.sum()} held-out rows: {model.target.family.loss_name} {loss:.5g}")
    with (
        replacing(arguments.out / MODEL_FILE) as file,
        replacing(arguments.out / SERVING) as folder,
    ):
        model.save(file)
        model.export(folder)
    print(f"Wrote {arguments.out / MODEL_FILE} and {arguments.out / SERVING}")


def _family(arguments: Namespace) -> str | families.Family:
    if arguments.tweedie_power is None:
        return arguments.family
    if arguments.family != "tweedie":
        raise ValueError("--tweedie-power goes with --family tweedie.")
    return families.Tweedie(arguments.tweedie_power)


def _codes(text: str) -> list[float]:
    codes = [level_number(code.strip()) for code in text.split(",")]
    if np.isnan(codes).any():
        raise ValueError(
            f"--special-values takes numbers between commas, as x=-7,-8: got {text!r}."
        )
    return codes


def _check_out(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"--out must be a folder, but {folder} is a file.")
    if not overwrite and any((folder / name).exists() for name in (MODEL_FILE, SERVING)):
        raise FileExistsError(f"{folder} holds a model. Pass --overwrite, or another --out.")


def _test_rows(target: pd.Series, share: float, seed: int) -> np.ndarray:
    if not 0 <= share < 1:
        raise ValueError(f"--test-share must be at least 0 and below 1: got {share}.")
    codes, texts = distinct_texts(target, "the target")
    if (codes < 0).any():
        raise ValueError(
            f"The target may not be blank: row {target.index[np.argmin(codes)]} has no value."
        )
    ranks = np.argsort(sorted_order(texts))[codes]
    return hold_out(ranks[:, None], share, np.random.default_rng(seed))
