"""The zoo: a shared base, and a short recipe for each model."""

from kxnn.models.additive import AdditiveModel
from kxnn.models.ebm import EBM, from_ebm
from kxnn.models.gaminet import GAMINet
from kxnn.models.gamnet import GAMNet
from kxnn.models.hybridnet import HybridNet
from kxnn.models.nam import NAM
from kxnn.models.xnn import XNN, ExNN

MODELS: dict[str, type[AdditiveModel]] = {
    "gaminet": GAMINet,
    "hybridnet": HybridNet,
    "gamnet": GAMNet,
    "nam": NAM,
    "xnn": XNN,
    "exnn": ExNN,
}

__all__ = [
    "EBM",
    "MODELS",
    "NAM",
    "XNN",
    "AdditiveModel",
    "ExNN",
    "GAMINet",
    "GAMNet",
    "HybridNet",
    "from_ebm",
]
