"""`kxnn fit`: from a table to a folder with the model."""

import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kxnn import families
from kxnn.callbacks import TensorBoard
from kxnn.cli.outputs import REPORT, check_folder, write_outputs
from kxnn.cli.splitting import split
from kxnn.cli.tables import find_column, open_table
from kxnn.data.cells import level_number
from kxnn.data.frames import is_stream
from kxnn.data.unseen import no_warning
from kxnn.models import EBM, MODELS, AdditiveModel
from kxnn.utils.checks import check_size
from kxnn.utils.files import inside


def fit(arguments: Namespace) -> None:
    check_folder(arguments.out, arguments.overwrite)
    check_size("--max-terms", arguments.max_terms)
    check_size("--rows-in-memory", arguments.rows_in_memory)
    with open_table(arguments) as batches:
        columns = next(batches()).columns

        def column(name: str | None) -> Any:
            return None if name is None else find_column(name, columns)

        target, model = column(arguments.target), _model(arguments, column)
        roles: dict[str, Any] = {
            "sample_weight": column(arguments.weight),
            "offset": column(arguments.offset),
            "exposure": column(arguments.exposure),
        }
        groups = column(arguments.groups)
        dropped = list(map(column, arguments.drop))
        train, rows, scored = split(
            lambda: (batch.drop(columns=dropped) for batch in batches()),
            target,
            roles | {"groups": groups},
            model.categorical,
            arguments,
        )
        options: dict[str, Any] = {
            "class_weight": _class_weight(dict(arguments.class_weight)),
            "groups": groups,
            "verbose": 0 if arguments.quiet else "auto",
        }
        if not isinstance(model, EBM):
            board = TensorBoard(inside(arguments.out, time.strftime("logs/%Y%m%d-%H%M%S")))
            options |= {"callbacks": [board], "rows_in_memory": arguments.rows_in_memory}
        elif is_stream(train):
            train = pd.concat(train)
        model.fit(train, target, **options, **roles)

    print()
    model.summary()
    loss = model.evaluate(rows, target, **roles)
    print(f"\nOn {len(rows):,} {scored}: {model.target.family.loss_name} {loss:.5g}")
    with no_warning():
        write_outputs(model, arguments.out, rows, target, scored, **roles)
    print(f"Wrote the model, its SavedModel and its rating tables to {arguments.out}")
    print(f"Open {inside(arguments.out, REPORT)}")


def _model(arguments: Namespace, column: Callable[[str], str]) -> AdditiveModel:
    return (MODELS | {"ebm": EBM})[arguments.model](
        family=_family(arguments),
        positive_class=arguments.positive_class,
        categorical=list(map(column, arguments.categorical)),
        special_values=_special_values(dict(arguments.special_values), column),
        monotone={column(name): shape for name, shape in arguments.monotone},
        curvature={column(name): shape for name, shape in arguments.curvature},
        keep=list(map(column, arguments.keep)),
        smooth={column(name): _degrees(text) for name, text in arguments.smooth},
        max_terms=arguments.max_terms,
        seed=arguments.seed,
    )


def _family(arguments: Namespace) -> str | families.Family:
    if arguments.tweedie_power is None:
        return arguments.family
    if arguments.family != "tweedie":
        raise ValueError("--tweedie-power goes with --family tweedie.")
    return families.Tweedie(arguments.tweedie_power)


def _class_weight(given: dict[str | None, str]) -> str | dict[Any, float]:
    if None in given and len(given) > 1:
        raise ValueError("--class-weight takes either balanced, or LABEL=WEIGHT for each class.")
    return given.get(None) or {label: float(weight) for label, weight in given.items()}


def _special_values(given: dict[str | None, str], column: Callable[[Any], str]) -> Any:
    if None in given and len(given) > 1:
        raise ValueError("--special-values takes codes for all columns, or COL=CODES for each.")
    by_column = {column(name): _codes(text) for name, text in given.items()}
    return _codes(given[None]) if None in given else by_column


def _degrees(text: str) -> Any:
    """Text that is no number stays, for the model to refuse by name."""
    return text if np.isnan(level_number(text)) else level_number(text)


def _codes(text: str) -> list[float]:
    codes = [level_number(code.strip()) for code in text.split(",")]
    if np.isnan(codes).any():
        raise ValueError(
            f"--special-values takes numbers between commas, as x=-7,-8: got {text!r}."
        )
    return codes
