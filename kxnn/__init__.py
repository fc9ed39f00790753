"""Explainable neural networks for tables, in Keras."""

from kxnn import callbacks, datasets, families, layers
from kxnn.models import EBM, NAM, XNN, AdditiveModel, ExNN, GAMINet, GAMNet, from_ebm
from kxnn.scoring import UnseenValuesWarning
from kxnn.surrogates import surrogate
from kxnn.verification import VerificationError
from kxnn_launcher import __version__

__all__ = [
    "EBM",
    "NAM",
    "XNN",
    "AdditiveModel",
    "ExNN",
    "GAMINet",
    "GAMNet",
    "UnseenValuesWarning",
    "VerificationError",
    "__version__",
    "callbacks",
    "datasets",
    "families",
    "from_ebm",
    "layers",
    "surrogate",
]
