"""The callbacks that steer training. Pass one to `fit` to replace the model's default."""

from kxnn.callbacks.early_stopping import EarlyStopping
from kxnn.callbacks.pruning import Pruning
from kxnn.callbacks.screening import InteractionScreening
from kxnn.training.run import PhaseCallback

__all__ = ["EarlyStopping", "InteractionScreening", "PhaseCallback", "Pruning"]
