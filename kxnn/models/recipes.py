"""Phases that several models share."""

from collections.abc import Collection

from kxnn.callbacks import EarlyStopping
from kxnn.training.run import Phase


def tuning(trains: Collection[str], init: str) -> Phase:
    """The last phase: backpropagation on the kept terms together.

    After a Newton start it rarely has much to gain, so it gives up at once where it gains nothing,
    and keeps a gain only if that is beyond luck.
    """
    stopping = EarlyStopping(1, 1e-3, confidence=2) if init == "newton" else EarlyStopping()
    return Phase("tune", trains, [stopping])
