"""Type names, and the decorator under which Keras finds a class in a file."""

from typing import Any, TypeAlias

import keras
import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Tensor: TypeAlias = Any
register = keras.saving.register_keras_serializable("kxnn")
