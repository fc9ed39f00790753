"""Explainable neural networks for tables, in Keras."""

import importlib
import os
from typing import Any

# TensorFlow reads this as it loads. Without it, a machine with no GPU is told of a "CUDA error".
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# No log level silences oneDNN's notice. Without oneDNN, results also differ less between CPUs.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

from kxnn import callbacks, datasets, families, layers
from kxnn.explain.verification import VerificationError
from kxnn.models import EBM, NAM, XNN, AdditiveModel, ExNN, GAMINet, GAMNet, HybridNet, from_ebm
from kxnn.utils.alerts import (
    CancellingTermsWarning,
    ConstraintWarning,
    LeakageWarning,
    NoTermsWarning,
    NotLearntWarning,
    OutlierWarning,
    OutOfRangeWarning,
    PartialEffectWarning,
    UnknownFamilyWarning,
    UnseenValuesWarning,
)
from kxnn.utils.version import __version__
from kxnn.validation.surrogates import surrogate

__all__ = [
    "EBM",
    "NAM",
    "XNN",
    "AdditiveModel",
    "CancellingTermsWarning",
    "ConstraintWarning",
    "ExNN",
    "GAMINet",
    "GAMNet",
    "HybridNet",
    "LeakageWarning",
    "NoTermsWarning",
    "NotLearntWarning",
    "OutOfRangeWarning",
    "OutlierWarning",
    "PartialEffectWarning",
    "UnknownFamilyWarning",
    "UnseenValuesWarning",
    "VerificationError",
    "__version__",
    "callbacks",
    "datasets",
    "families",
    "from_ebm",
    "layers",
    "report",
    "surrogate",
]


def __getattr__(name: str) -> Any:
    """`plots`, `report` and `sklearn` load on first use, since their libraries are slow to."""
    if name == "report":
        return importlib.import_module("kxnn.reporting").report
    if name in ("plots", "sklearn"):
        return importlib.import_module(f"kxnn.{name}")
    raise AttributeError(f"module 'kxnn' has no attribute {name!r}")
