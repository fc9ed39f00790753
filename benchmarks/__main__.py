"""Runs the named suites, or all of them, and prints Markdown."""

import argparse
from pathlib import Path

from benchmarks import (
    bands,
    branches,
    cluster,
    gaminet,
    insurance,
    interfaces,
    kinds,
    likelihoods,
    matrix,
    own_loss,
    ridges,
    scale,
    shapes,
    suite,
)

SUITES = {
    "suite": suite.suite,
    "hybrid": suite.hybrid,
    "kinds": kinds.kinds,
    "insurance": insurance.insurance,
    "random": gaminet.from_random,
    "random-monotone": gaminet.from_random_monotone,
    "branches": branches.branches,
    "own-loss": own_loss.own_loss,
    "recovery": gaminet.recovery,
    "directions": ridges.simulations,
    "ridges": ridges.real,
    "nam": likelihoods.nam,
    "amounts": likelihoods.amounts,
    "bands": bands.bands,
    "shapes": shapes.shapes,
    "scoring": interfaces.scoring,
    "sizes": scale.sizes,
    "stream": scale.stream,
    "cluster": cluster.cluster,
    "matrix": matrix.matrix,
    "overheads": interfaces.overheads,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--data", type=Path, help="folder with the tables that no package holds")
    parser.add_argument("--refit", action="store_true", help="fit the peers again, cached or not")
    options = parser.parse_args()
    for name in set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {name!r}")
    for name in options.suites or SUITES:
        SUITES[name](options)


if __name__ == "__main__":
    main()
