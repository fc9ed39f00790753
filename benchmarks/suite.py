"""The accuracy suite: the default GAMI-Net and HybridNet on 32 tables, beside their peers."""

from argparse import Namespace
from collections.abc import Callable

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


def beside_peers(tasks: list[Task], own: Result, refit: bool) -> dict[str, float]:
    ebm, trees = (
        mean([peers.result(p, t, refit) for t in tasks]) for p in (peers.ebm, peers.trees)
    )
    return {
        "Loss": own.loss,
        "Terms": own.terms,
        "Seconds": own.seconds,
        "Loss over EBM's": own.loss / ebm.loss,
        "Over LightGBM's": own.loss / trees.loss,
        "Terms over EBM's": own.terms / ebm.terms,
        # EBM's bags run side by side, so it is credited with perfect use of the cores.
        "Time over EBM's": own.seconds / (ebm.seconds / CORES),
    }


def of_gaminet(tasks: list[Task], refit: bool) -> dict[str, float]:
    results = [ours(task, kxnn.GAMINet()) for task in tasks]
    is_small = not tasks[0].has_classes and len(tasks[0].y) <= GP_ROWS
    gp = peers.result(peers.gp_gam, tasks[0], refit, GP_SECONDS) if is_small else None
    own = {"Over GP-GAM's": results[0].loss / gp.loss if gp else np.nan}
    return beside_peers(tasks, mean(results), refit) | own


def of_hybridnet(tasks: list[Task], refit: bool) -> dict[str, float]:
    results = [ours(task, kxnn.HybridNet()) for task in tasks]
    own, plain = mean(results), mean([ours(task, kxnn.GAMINet()) for task in tasks])
    kinds = pd.concat(each.model.terms().kind for each in results)
    return beside_peers(tasks, own, refit) | {
        "Triples": np.sum(kinds == "triple") / len(tasks),
        "Ridges": np.sum(kinds == "ridge") / len(tasks),
        "Loss over GAMI-Net's": own.loss / plain.loss,
        "Time over GAMI-Net's": own.seconds / plain.seconds,
    }


def each_table(title: str, compare: Callable, options: Namespace) -> pd.DataFrame:
    found = {}
    for name in available(SUITE, options.data):
        found[name] = compare(splits(name, options.data), options.refit)
        if len(found) == 1:
            header(title, "Table", *found[name])
        row(name, *("" if np.isnan(each) else f"{each:.4g}" for each in found[name].values()))
    return pd.DataFrame(found).T


def summarise(title: str, found: pd.DataFrame) -> None:
    header(title, "", "Tables", "Geometric mean", "Median", "Worst", "Wins")
    for label, ratios in found.filter(regex="[Oo]ver").items():
        if len(ratios := ratios.dropna()):
            worst = f"{ratios.max():.3f} ({ratios.idxmax()})"
            middle = (f"{each:.3f}" for each in (gmean(ratios), ratios.median()))
            row(label, len(ratios), *middle, worst, sum(ratios < 1))


def suite(options: Namespace) -> None:
    summarise("All tables", each_table("The accuracy suite", of_gaminet, options))


def hybrid(options: Namespace) -> None:
    """kin8nm is simulated, and suits ridges so well that it would sway the mean."""
    found = each_table("HybridNet on the accuracy suite", of_hybridnet, options)
    summarise("Without kin8nm", found.drop("kin8nm", errors="ignore"))
