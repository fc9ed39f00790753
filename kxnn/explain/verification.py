"""Proofs of a model's constraints, from its fitted tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kxnn.maths.shapes import cost_key
from kxnn.terms.fitted import Fitted
from kxnn.terms.guarantees import requirements
from kxnn.terms.term import Term
from kxnn.utils.checks import printable
from kxnn.utils.types import Array

TOLERANCE = 1e-5
"""Of float32 rounding, relative to the largest value in the tables."""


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


def verify(fitted: Fitted, costs: Mapping[str, float]) -> Verification:
    return Verification(tuple(_checks(fitted, costs)))


def _checks(fitted: Fitted, costs: Mapping[str, float]) -> Iterator[Check]:
    tables = {term: each.values / fitted.target.scale for term, each in fitted.effects.items()}
    columns = fitted.schema.names
    broken = sum(not np.isfinite(each).all() for each in (*tables.values(), fitted.intercept))
    yield Check("every table is finite", float(broken), not broken)

    names = {term: name for name, term in fitted.named.items()}
    for (subject, shape), violation in _violations(fitted, tables).items():
        claim = (
            f"{names[subject]} is {shape}"
            if subject in names
            else f"η is {shape} in {columns[subject]}"
        )
        yield Check(claim, violation, violation <= TOLERANCE, costs.get(cost_key(subject, shape)))

    for _, kind in groupby(sorted(tables), type):
        terms = list(kind)
        for claim, violation in terms[0].checks(terms).items():
            yield Check(claim, float(violation), violation <= TOLERANCE)


def _violations(fitted: Fitted, tables: Mapping[Term, Array]) -> dict[tuple, float]:
    """Each shape's largest shortfall over all intervals, partner slots and outputs."""
    size = max((np.abs(table).max() for table in tables.values()), default=0) or 1.0
    worst: dict[tuple, float] = {}
    for output in range(fitted.target.outputs):
        flat = {term: table[..., output].ravel() for term, table in tables.items()}
        for requirement in requirements(fitted.guarantees, flat):
            key, margins = (requirement.subject, requirement.shape), requirement.margins(flat)
            worst[key] = float(np.max([worst.get(key, 0.0), abs(margins.min(initial=0)) / size]))
    return worst
