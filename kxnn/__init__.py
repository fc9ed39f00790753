"""Explainable neural networks for tables, in Keras."""

from kxnn import callbacks, datasets, families, layers
from kxnn.models import AdditiveModel, GAMINet, GAMNet
from kxnn.scoring import UnseenValuesWarning
from kxnn_launcher import __version__

__all__ = [
    "AdditiveModel",
    "GAMINet",
    "GAMNet",
    "UnseenValuesWarning",
    "__version__",
    "callbacks",
    "datasets",
    "families",
    "layers",
]
