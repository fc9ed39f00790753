"""Pictures of a fitted model. Each function returns a figure, and shows or saves nothing.

With several outputs, `output` names the class or task to draw; by default it is the first.
"""

from kxnn.plots.curves import direction, effect, effects
from kxnn.plots.shares import importance, waterfall
from kxnn.plots.training import history, loss_by_terms, pruning_path

__all__ = [
    "direction",
    "effect",
    "effects",
    "history",
    "importance",
    "loss_by_terms",
    "pruning_path",
    "waterfall",
]
