"""Phases that several models share."""

from collections.abc import Collection

from kxnn.callbacks import EarlyStopping
from kxnn.models.state import ModelState
from kxnn.training.objective import Objective
from kxnn.training.run import Phase


def tuning(model: ModelState, trains: Collection[str]) -> Phase:
    """The last phase: backpropagation on the kept terms together.

    After a Newton start it rarely has much to gain, so it gives up at once where it gains nothing,
    and keeps a gain only if that is beyond luck. A second fit, or a loss of the user's own, is
    another problem than the one that Newton steps solved.
    """
    is_solved = (
        model.init == "newton" and not model.network.is_finished and not Objective(model).custom
    )
    return Phase(
        "tune", trains, [EarlyStopping()], patience=1 if is_solved else 10, is_solved=is_solved
    )
