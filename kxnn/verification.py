"""Proofs of a model's constraints, from its fitted tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kxnn.explain import ranked_terms
from kxnn.layers.terms import Term
from kxnn.maths.axes import Array
from kxnn.maths.shapes import cost_key
from kxnn.names import printable
from kxnn.scoring import Scorer

TOLERANCE = 1e-5
"""Of float32 rounding, relative to the largest value in the tables."""
MENDING_TOLERANCE = 1e-3


class VerificationError(AssertionError):
    """A model does not keep one of its constraints."""


class Check(NamedTuple):
    claim: str
    violation: float
    """The worst case, relative to the size of the tables. It is 0 where there is none."""
    holds: bool
    cost: float | None = None
    """The share that a constraint adds to the training loss."""


@dataclass(frozen=True)
class Verification:
    """The checks that `verify` made. It is true if all of them hold."""

    checks: tuple[Check, ...]

    def __bool__(self) -> bool:
        return all(check.holds for check in self.checks)

    def __repr__(self) -> str:
        lines = (
            f"{'holds' if check.holds else 'FAILS'}: {check.claim} (worst {check.violation:.1e})"
            + ("" if check.cost is None else f", and costs {check.cost:.2%} of training loss")
            for check in self.checks
        )
        text = "\n".join(lines)
        return printable(text if printable("η") == "η" else text.replace("η", "eta"))


def verify(scorer: Scorer, costs: Mapping[str, float]) -> Verification:
    return Verification(tuple(_checks(scorer, costs)))


def _checks(scorer: Scorer, costs: Mapping[str, float]) -> Iterator[Check]:
    network, columns = scorer.network, scorer.encoder.schema.names
    tables = network.read()
    broken = sum(not np.isfinite(each).all() for each in (*tables.values(), scorer.intercept))
    yield Check("every table is finite", float(broken), not broken)

    names = {term: name for name, term in ranked_terms(scorer).items()}
    for (subject, shape), violation in _violations(scorer, tables).items():
        claim = (
            f"{names[subject]} is {shape}"
            if subject in names
            else f"η is {shape} in {columns[subject]}"
        )
        yield Check(claim, violation, violation <= TOLERANCE, costs.get(cost_key(subject, shape)))
    # The layers mend any weights. A finished fit needs no mending, so needing it shows tampering.
    if network.guarantees and network.is_finished:
        violation = max(_violations(scorer, network.read(mended=False)).values())
        yield Check(
            "the stored weights keep these shapes unaided",
            violation,
            violation <= MENDING_TOLERANCE,
        )

    if network.ridges is not None:
        violation = network.ridges.direction_error()
        is_orthogonal = network.ridges.projection.orthogonal
        claim = (
            "the directions are orthonormal" if is_orthogonal else "the directions have length 1"
        )
        yield Check(claim, violation, violation <= TOLERANCE)


def _violations(scorer: Scorer, tables: dict[Term, Array]) -> dict[tuple, float]:
    """Each shape's largest shortfall over all intervals, partner slots and outputs."""
    size = max((np.abs(table).max() for table in tables.values()), default=0) or 1.0
    worst: dict[tuple, float] = {}
    for output in range(scorer.target.outputs):
        flat = {term: table[..., output].ravel() for term, table in tables.items()}
        for requirement in scorer.network.requirements(flat):
            key, margins = (requirement.subject, requirement.shape), requirement.margins(flat)[0]
            worst[key] = float(np.max([worst.get(key, 0.0), abs(margins.min(initial=0)) / size]))
    return worst
