"""How much evidence a term needs."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from kxnn.utils.types import Array

CERTAIN = 12.0
"""Nats of evidence beyond doubt."""
SHARES = np.linspace(0.005, 0.995, 100)
DECISIVE = 2.0
"""Nats of evidence, about 7 to 1, that some candidate matters before any is kept."""


class Standing(NamedTuple):
    """What Newton steps know of a term, in nats."""

    evidence: float
    """The log Bayes factor against its absence, with all other terms free to take its place."""
    worth: float
    """What it is expected to gain on as many new rows."""
    size: float
    """What it explains with all other terms fixed."""
    signs: float
    """Its evidence; or, where other terms hide it, its evidence alone if that is more."""
    is_hidden: bool


def strictness(evidence: Array) -> float:
    """From 0 to 1: how much the doubtful main effects look like pure noise.

    Real tables have effects of every size, and a doubtful one is then worth keeping, shrunk.
    Where a gap divides the certain effects from a crowd that looks like noise, it is luck.
    """
    fits = _mixture_evidence(evidence[evidence < CERTAIN])
    posterior = np.exp(fits - fits.max()) / np.sqrt(SHARES)
    noise = 1 - posterior @ SHARES / posterior.sum()
    return float(np.interp(noise, [0.6, 0.8], [0, 1]))


def evidence_needed(strict: float, candidates: int) -> float:
    """A term's bar, from next to none to what the luckiest candidate rarely gets."""
    return float(np.log(2 * candidates) - (1 - strict) * CERTAIN)


def is_all_noise(evidence: Array) -> bool:
    """Whether the candidates together fail to show that any one of them matters."""
    return bool(
        logsumexp(_mixture_evidence(evidence), b=SHARES**-1 / np.sum(SHARES**-1)) < DECISIVE
    )


def _mixture_evidence(evidence: Array) -> Array:
    """For each of SHARES, the evidence that this share of the candidates is real, against none."""
    return np.logaddexp(np.log1p(-SHARES)[:, None], np.log(SHARES)[:, None] + evidence).sum(axis=1)
