"""A model's report for its validator, as one self-contained HTML file."""

import base64
import os
import platform
from importlib import metadata
from typing import Any

import jinja2
import pandas as pd
import tensorflow as tf
from matplotlib.figure import Figure

from kxnn import plots
from kxnn.data.frames import by_position
from kxnn.explain import summary
from kxnn.explain.cancelling import MOST_ROWS, cancelling_terms
from kxnn.explain.formulas import formula
from kxnn.models import AdditiveModel
from kxnn.plots.style import png
from kxnn.reporting.scores import Outcome, outcomes
from kxnn.utils.files import drafting
from kxnn.utils.version import __version__

TERMS_PER_SHEET = 12


def report(
    model: AdditiveModel,
    x: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    scored: str = "rows passed to the report, which may include training rows",
    example_rows: int = 0,
    sample_weight: Any = None,
    exposure: Any = None,
    offset: Any = None,
) -> None:
    """Write the data summary, settings, scores, effects and verified constraints.

    Args:
        x: The rows to score, with `y`. Held-out rows give honest scores.
        scored: What those rows are, in words, for the report to say.
        example_rows: How many of the first rows to show, each as a waterfall. By default the
            report holds no individual row.
    """
    frame = model.fitted().schema.frame(x)
    rows, eta = next(
        model.fitted().scorer.outcomes(x, y, sample_weight, exposure=exposure, offset=offset)
    )
    target, terms = model.target, model.terms()
    results: list[Outcome] = outcomes(target, rows, eta)
    sheets = [
        _image(
            plots.effects(model, terms.term[start : start + TERMS_PER_SHEET].tolist(), output=name)
        )
        for name in target.output_names
        for start in range(0, len(terms), TERMS_PER_SHEET)
    ]
    given = {"exposure": by_position(exposure, x, frame), "offset": by_position(offset, x, frame)}
    shifts: dict[str, Any] = target.read_shifts(frame, **given)
    examples = [
        plots.waterfall(model, frame.iloc[[row]], **{role: v[[row]] for role, v in shifts.items()})
        for row in range(min(example_rows, len(frame)))
    ]
    columns = summary.column_table(model.encoder.schema)
    settings = {name: getattr(model, name) for name in model.argument_names()} | {
        "family": target.family
    }
    settings["branches"] = {name: network.name for name, network in model.branches.items()}
    versions = {name: metadata.version(name) for name in ("keras", "numpy", "pandas")}
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    page = environment.get_template("report.html").render(
        model=type(model).__name__,
        target=target,
        scored=scored,
        rows=len(rows),
        is_weighted=sample_weight is not None,
        advice=cancelling_terms(
            model.fitted(), model.encoder.positions(frame[:: 1 + len(frame) // MOST_ROWS])
        ),
        scores=pd.DataFrame({each.name: each.scores for each in results}),
        calibrations=[_image(each.calibration()) for each in results if len(each.groups) > 1],
        columns=columns.to_numpy().tolist(),
        terms=terms.to_numpy().tolist(),
        formulas={name: formula(term) for name, term in model.fitted().named.items()},
        importances=[_image(plots.importance(model, by, top=15)) for by in ("term", "feature")],
        sheets=sheets,
        training=[
            _image(plot(model))
            for plot in (plots.history, plots.pruning_path)
            if model.record.epochs
        ],
        tuning=model.record.tuning,
        examples=list(map(_image, examples)),
        checks=model.checks().checks,
        settings={name: getattr(value, "__name__", value) for name, value in settings.items()},
        versions={
            "kxnn": __version__,
            "python": platform.python_version(),
            "tensorflow": tf.__version__,
        }
        | versions,
    )
    model.workers.on_chief(_write, page, path)


def _write(page: str, path: str | os.PathLike[str]) -> None:
    with drafting(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _image(figure: Figure) -> str:
    return f"data:image/png;base64,{base64.b64encode(png(figure)).decode()}"
