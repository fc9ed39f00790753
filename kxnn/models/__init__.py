"""The zoo: a shared base, and a short recipe for each model."""

from kxnn.models.base import AdditiveModel
from kxnn.models.gaminet import GAMINet
from kxnn.models.gamnet import GAMNet
from kxnn.models.xnn import XNN, ExNN

MODELS: dict[str, type[AdditiveModel]] = {
    "gaminet": GAMINet,
    "gamnet": GAMNet,
    "xnn": XNN,
    "exnn": ExNN,
}

__all__ = ["MODELS", "XNN", "AdditiveModel", "ExNN", "GAMINet", "GAMNet"]
