"""Explainable neural networks for tables, in Keras."""

from kxnn import callbacks, datasets, families, layers
from kxnn.models import XNN, AdditiveModel, ExNN, GAMINet, GAMNet
from kxnn.scoring import UnseenValuesWarning
from kxnn.surrogates import surrogate
from kxnn_launcher import __version__

__all__ = [
    "XNN",
    "AdditiveModel",
    "ExNN",
    "GAMINet",
    "GAMNet",
    "UnseenValuesWarning",
    "__version__",
    "callbacks",
    "datasets",
    "families",
    "layers",
    "surrogate",
]
