"""The callbacks that steer training. Pass one to `fit` to replace the model's default."""

from kxnn.callbacks.cayley import CayleyStep
from kxnn.callbacks.early_stopping import EarlyStopping
from kxnn.callbacks.pruning import Pruning
from kxnn.callbacks.screening import InteractionScreening
from kxnn.callbacks.tensorboard import TensorBoard
from kxnn.training.phases import Phase, PhaseCallback, Run

__all__ = [
    "CayleyStep",
    "EarlyStopping",
    "InteractionScreening",
    "Phase",
    "PhaseCallback",
    "Pruning",
    "Run",
    "TensorBoard",
]
