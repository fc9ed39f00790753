"""The zoo: a shared base, and a short recipe for each model."""

from kxnn.models.base import AdditiveModel
from kxnn.models.gaminet import GAMINet
from kxnn.models.gamnet import GAMNet

MODELS: dict[str, type[AdditiveModel]] = {"gaminet": GAMINet, "gamnet": GAMNet}

__all__ = ["MODELS", "AdditiveModel", "GAMINet", "GAMNet"]
