"""A model's own copies of the networks that it is given as branches."""

from collections.abc import Mapping
from copy import deepcopy

import keras


def read_branches(branches: Mapping[str, keras.Layer] | None) -> dict[str, keras.Layer]:
    """Copies, since training a network that another model holds would change that model too."""
    is_valid = isinstance(branches, Mapping | None)
    if not is_valid or not all(isinstance(n, keras.Model) for n in (branches or {}).values()):
        raise TypeError(f"branches takes a Keras model by column, as {{'notes': m}}: {branches!r}.")
    return {str(name): copied(network) for name, network in (branches or {}).items()}


def copied(network: keras.Model, is_fresh: bool = False) -> keras.Model:
    """With the same weights, unless it `is_fresh`. Layers that cannot learn are shared."""

    def anew(layer: keras.Layer) -> keras.Layer:
        parts = layer._flatten_layers()
        learns = layer.trainable_variables or any(each._seed_generators for each in parts)
        if hasattr(layer, "get_vocabulary") or (layer.built and not learns):
            return layer
        if isinstance(layer, keras.Sequential | keras.Function):
            return keras.models.clone_model(layer, clone_function=anew)
        if isinstance(layer, keras.Model) and not is_fresh:
            return deepcopy(layer)  # It alone knows what it holds, such as a vocabulary.
        return type(layer).from_config(layer.get_config())

    classes = {type(each).__name__: type(each) for each in network._flatten_layers()}
    with keras.saving.custom_object_scope(classes):
        copy = anew(network)
    if network.built and not is_fresh:
        copy.set_weights(network.get_weights())
    return copy
