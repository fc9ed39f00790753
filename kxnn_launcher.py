"""The `kxnn` command's arguments, parsed before TensorFlow loads.

`import kxnn` must register every Keras class, which takes seconds. This module is
outside the package, so `--help` and usage errors are instant.
"""

import argparse
import io
import logging
import os
import runpy
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

MODELS = ("gaminet", "hybridnet", "gamnet", "nam", "xnn", "exnn", "ebm")


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return name, value


def optional_assignment(text: str) -> tuple[str | None, str]:
    return assignment(text) if "=" in text else (None, text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kxnn", description="Explainable neural networks.")
    # Importing this file as a part of the package would load TensorFlow.
    release = runpy.run_path(str(Path(__file__).parent / "kxnn/utils/version.py"))["__version__"]
    parser.add_argument("--version", action="version", version=f"kxnn {release}")
    commands = parser.add_subparsers(dest="command", required=True)

    fit = commands.add_parser("fit", help="fit a model to a table, and write it to a folder")
    fit.add_argument("table", type=Path, help="a CSV or Parquet file")
    fit.add_argument("--target", required=True, metavar="COL", help="the column to predict")
    fit.add_argument("--out", required=True, metavar="DIR", help="where to write")
    fit.add_argument("--overwrite", action="store_true", help="replace a model that is in DIR")
    fit.add_argument("--model", default="gaminet", choices=MODELS)
    fit.add_argument("--max-terms", type=int, metavar="N", help="the most terms to keep")
    fit.add_argument("--family", default="auto", help="the target's distribution (default: auto)")
    fit.add_argument("--positive-class", metavar="LABEL", help="the class to give a probability of")
    for option, meaning in [
        ("--categorical", "a numeric column to treat as levels"),
        ("--drop", "a column that is no feature"),
        ("--keep", "a column whose effect is neither pruned nor shrunk"),
    ]:
        fit.add_argument(
            option, action="append", default=[], metavar="COL", help=f"{meaning} (repeatable)"
        )
    fit.add_argument(
        "--tweedie-power", type=float, metavar="P", help="between 1 and 2 (default: 1.5)"
    )
    fit.add_argument("--exposure", metavar="COL", help="a column that multiplies the mean")
    for option, read, form, meaning in [
        ("--monotone", assignment, "COL=WAY", "increasing or decreasing"),
        ("--curvature", assignment, "COL=WAY", "convex or concave"),
        ("--smooth", assignment, "COL=DF", "a curve's degrees of freedom"),
        ("--special-values", optional_assignment, "[COL=]CODES", "such as score=-7,-8"),
        ("--class-weight", optional_assignment, "LABEL=WEIGHT", "of a class's rows, or balanced"),
    ]:
        fit.add_argument(
            option,
            action="append",
            default=[],
            type=read,
            metavar=form,
            help=f"{meaning} (repeatable)",
        )
    fit.add_argument("--drop-unlabelled", action="store_true", help="skip rows with no target")
    fit.add_argument(
        "--groups", metavar="COL", help="a column that names each row's customer, patient or site"
    )
    fit.add_argument("--weight", metavar="COL", help="a column of sample weights")
    fit.add_argument(
        "--offset", metavar="COL", help="a column that is added to the linear predictor"
    )
    fit.add_argument(
        "--test-share",
        type=float,
        default=0.2,
        metavar="SHARE",
        help="the share of rows kept from the model to score it (default: 0.2; 0 fits on all)",
    )
    fit.add_argument(
        "--rows-in-memory",
        type=int,
        metavar="N",
        help="of a longer table, a sample of this size chooses the terms (default: up to 500,000)",
    )
    fit.add_argument("--seed", type=int, default=0)
    fit.add_argument("--quiet", action="store_true", help="print no progress")

    predict = commands.add_parser("predict", help="print a prediction for each row, as CSV")
    predict.add_argument("folder", metavar="DIR", help="what `kxnn fit` wrote")
    predict.add_argument("table", type=Path, help="a CSV or Parquet file")
    predict.add_argument("--explain", action="store_true", help="add a column per term")

    for command in (fit, predict):
        reading = command.add_argument_group("reading CSV")
        reading.add_argument("--separator", help="between cells (default: found from the file)")
        reading.add_argument(
            "--decimal", default=".", choices=[".", ","], metavar="MARK", help=". or ,"
        )
        reading.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16")
        reading.add_argument(
            "--skip-rows", type=int, default=0, metavar="N", help="above the header"
        )
        reading.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    os.environ.update(KERAS_BACKEND="tensorflow", MPLBACKEND="agg")
    # Being terminated then clears away drafts and copies, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    logging.disable(logging.WARNING)
    from kxnn import cli

    return cli.run(arguments)


if __name__ == "__main__":
    sys.exit(main())
