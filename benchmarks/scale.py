"""GAMI-Net on few rows, many rows, many columns, and more rows than memory holds."""

import tempfile
from argparse import Namespace
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
from pyarrow import parquet

import kxnn
from benchmarks.contestants import Result, ebm, ours
from benchmarks.generators import PLANTED, customer_task, customers
from benchmarks.printing import header, row
from benchmarks.processes import command, isolated

SEED, PART_ROWS = 3, 250_000


def fitted(rows: int, columns: int, has_classes: bool = False) -> dict:
    result = ours(customer_task(rows, columns, SEED, has_classes), kxnn.GAMINet())
    return vars(result) | {"model": PLANTED in set(result.model.terms().term)}


def sizes(options: Namespace) -> None:
    titles = "Shape", "GAMI-Net", "Peak memory", "Planted pair", "EBM", "Speed-up"
    header("Rows and columns", *titles)
    peers, results = (
        {(500, 10): {}} | {(100_000, 30, *each): {"outer_bags": 2} for each in [(), (True,)]},
        {},
    )
    for shape in [*peers, (1_000_000, 30), (5_000, 100), (5_000, 2_000)]:
        done = isolated(fitted, *shape)
        own, peer = Result(**done.result), ("", "")
        results[shape] = own.seconds, done.gigabytes, own.loss
        if shape in peers:
            theirs = ebm(
                customer_task(*shape[:2], SEED, *shape[2:]), not options.refit, **peers[shape]
            )
            peer = theirs, f"{theirs.seconds / own.seconds:.1f}"
        found = "found" if own.model else "missed"
        row(
            f"{shape[0]:,} × {shape[1]:,}" + ", two classes" * len(shape[2:]),
            own,
            f"{done.gigabytes:.2f} GB",
            found,
            *peer,
        )
    print()
    for label, larger, smaller in [
        ("Ten times the rows", (1_000_000, 30), (100_000, 30)),
        ("Twenty times the columns", (5_000, 2_000), (5_000, 100)),
    ]:
        time, memory, error = np.divide(results[larger], results[smaller])
        print(
            f"- {label}: {time:.1f} times the time, {memory:.1f} the memory, {error:.2f} the error"
        )


def write_parquet(path: Path, rows: int, columns: int, is_sorted: bool) -> None:
    """The same rows in either order. Sorting needs them all in memory."""
    parts = []
    for seed in range(rows // PART_ROWS):
        frame, truth = customers(PART_ROWS, columns, seed)
        y = truth + np.random.default_rng(seed + 500).normal(size=PART_ROWS)
        parts.append(pa.Table.from_pandas(frame.assign(y=y)))
    table = pa.concat_tables(parts)
    parquet.write_table(table.sort_by("y") if is_sorted else table, path, compression="none")


def stream(options: Namespace) -> None:
    header("From Parquet", "Command", "Rows × 30", "Order", "Time", "Peak memory", "MSE")
    test, truth = customers(100_000, 30, 1000)
    for rows, order in [(2_000_000, "random"), (2_000_000, "by target"), (20_000_000, "by target")]:
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder, "table.parquet")
            write_parquet(table, rows, 30, order != "random")
            runs = {"fit": command("fit", table, "--target", "y", "--out", folder)}
            model = keras.saving.load_model(Path(folder, "model.keras"))
            error = f"{np.mean((model.predict(test) - truth) ** 2):.5f}"
            runs |= {"predict": command("predict", folder, table)} if rows > 2e6 else {}
        for name, run in runs.items():
            measured = f"{run.seconds:.0f} s", f"{run.gigabytes:.2f} GB", error * (name == "fit")
            row(f"`kxnn {name}`", f"{rows:,}", order, *measured)
