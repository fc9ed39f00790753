"""The accuracy suite: the default GAMI-Net on 32 tables, beside its peers."""

from argparse import Namespace

import numpy as np
import pandas as pd
from scipy.stats import gmean

import kxnn
from benchmarks import peers
from benchmarks.contestants import Result, ours
from benchmarks.printing import header, row
from benchmarks.tables import SUITE, Task, available, splits

GP_ROWS, GP_SECONDS = 1500, 300
"""The Gaussian process runs on one split of the regression tables of so few rows, for so long."""
CORES = 2


def mean(results: list[Result]) -> Result:
    """Over a table's splits."""
    return Result(*np.mean([(r.loss, r.seconds, r.terms or np.nan) for r in results], axis=0))


def compare(tasks: list[Task], refit: bool) -> dict[str, float]:
    results = [ours(task, kxnn.GAMINet()) for task in tasks]
    own = mean(results)
    ebm, trees = (
        mean([peers.result(p, t, refit) for t in tasks]) for p in (peers.ebm, peers.trees)
    )
    is_small = not tasks[0].has_classes and len(tasks[0].y) <= GP_ROWS
    gp = peers.result(peers.gp_gam, tasks[0], refit, GP_SECONDS) if is_small else None
    return {
        "Loss": own.loss,
        "Terms": own.terms,
        "Seconds": own.seconds,
        "Loss over EBM's": own.loss / ebm.loss,
        "Over LightGBM's": own.loss / trees.loss,
        "Over GP-GAM's": results[0].loss / gp.loss if gp else np.nan,
        "Terms over EBM's": own.terms / ebm.terms,
        # EBM's bags run side by side, so it is credited with perfect use of the cores.
        "Time over EBM's": own.seconds / (ebm.seconds / CORES),
    }


def suite(options: Namespace) -> None:
    found = {}
    for name in available(SUITE, options.data):
        found[name] = compare(splits(name, options.data), options.refit)
        if len(found) == 1:
            header("The accuracy suite", "Table", *found[name])
        row(name, *("" if np.isnan(each) else f"{each:.4g}" for each in found[name].values()))

    header("All tables", "", "Tables", "Geometric mean", "Median", "Worst", "Wins")
    for label, ratios in pd.DataFrame(found).T.filter(regex="[Oo]ver").items():
        if len(ratios := ratios.dropna()):
            worst = f"{ratios.max():.3f} ({ratios.idxmax()})"
            middle = (f"{each:.3f}" for each in (gmean(ratios), ratios.median()))
            row(label, len(ratios), *middle, worst, sum(ratios < 1))
