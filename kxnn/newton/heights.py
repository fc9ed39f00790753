"""How large the effects of a table tend to be, learnt across its terms.

A term's height is the prior signal-to-noise ratio of its smoothest component.
"""

import numpy as np
from scipy import optimize, special

from kxnn.utils.types import Array

POWERS = np.arange(-2, 26)
HEIGHTS = np.where(POWERS < -1, 1e-6, 3.0**POWERS)
"""The first stands for no effect."""
HEIGHT_ODDS = HEIGHTS**-0.25 * (POWERS >= 0) / np.sum(HEIGHTS[POWERS >= 0] ** -0.25)
"""For a term that has an effect, before any are seen: small ones are the commonest."""
PRIOR_TERMS, IDLE = 3, 0.25
"""What is learnt starts from so many imagined terms, of which this share has no effect."""
LINE, LINE_DOUBT = np.array([0.0, 0.5, 0.4]), np.array([3, 0.2, 0.4])
"""The prior of a line's level, its slope, and the log of the spread around it, in POWERS."""
HIDDEN = 1.75
"""The POWERS by which a shallow fit understates a pair, which overlaps other terms. A triple
overlaps twice as much."""
MOST_TERMS = 5000


def alike(by_height: Array) -> Array:
    """The (terms, HEIGHTS) odds, each learnt from the other terms' evidence for each height."""
    fits = special.softmax(by_height, axis=1)
    blur = special.softmax(-((POWERS[:, None] - POWERS) ** 2) / 2, axis=1)
    odds = start = PRIOR_TERMS * ((1 - IDLE) * HEIGHT_ODDS + IDLE * (POWERS < -1))
    for _ in range(10):
        own = fits * odds + 1e-300
        own = own / own.sum(axis=1, keepdims=True) @ blur
        odds = own.sum(axis=0) + start
    return np.maximum(odds - own, start) / (len(own) - 1 + PRIOR_TERMS)


def by_strength(by_height: Array, sizes: Array) -> Array:
    """The (terms, HEIGHTS) odds of interactions, from the (terms, order) sizes of their parents.

    The log height is normal around a line in the parents' log sizes, and the line is fitted to
    the evidence of all candidates. One term of them all may be of any height.
    """
    strengths = np.emath.logn(3, 3 + sizes).sum(axis=1)
    levels, places = np.unique((strengths - strengths.mean()).round(1), return_inverse=True)
    some = slice(None, None, 1 + len(sizes) // MOST_TERMS)
    fits, edges = special.softmax(by_height[some], axis=1), [-np.inf, *POWERS[1:] - 0.5, np.inf]

    def odds(level: float, slope: float, spread: float) -> Array:
        below = special.ndtr((edges - (level + slope * levels[:, None])) / np.exp(spread))
        return (len(sizes) * np.diff(below, axis=1) + HEIGHT_ODDS) / (len(sizes) + 1)

    def cost(line: Array) -> float:
        likelihoods = np.sum(cut_at(odds(*line), fits.shape[1])[places[some]] * fits, axis=1)
        return np.sum(((line - LINE) / LINE_DOUBT) ** 2) / 2 - np.log(likelihoods + 1e-300).sum()

    level, slope, spread = optimize.minimize(cost, LINE, tol=0.01).x
    return odds(level + HIDDEN * (sizes.shape[1] - 1), slope, spread)[places]


def cut_at(odds: Array, count: int) -> Array:
    """The odds of the first `count` heights, the last of which stands for all larger ones."""
    return np.add.reduceat(odds, np.arange(count), axis=1)
