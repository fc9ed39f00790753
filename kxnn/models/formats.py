"""The versions of a model file, and how an older one is read.

Format 2 has the weights of format 1 and a seal, without the pairs that were never used. An argument
for backpropagation is None unless it was given, a default fit has no hidden layers and no
optimizer's state, and pooled levels are not listed (see `Column.listed`).
"""

from typing import Any

from kxnn.data.target import Target

VERSION = 2


def settings(model_class: Any, config: dict[str, Any]) -> dict[str, Any]:
    """A config's arguments. Format 1, which has no "dtype", spells out every default."""
    if "dtype" in config:
        return config
    defaults = model_class.network_defaults | model_class.penalty_defaults
    # Its hidden layers stay, whether trained or not: the output weights allow for them.
    idle = [
        name
        for name, value in defaults.items()
        if name != "hidden_units" and config.get(name) == value
    ]
    idle += list(model_class.network_defaults) if "pair_count" in config else []
    idle += ["activation"] if not config.get("hidden_units") else []
    idle += ["sparsity", "ridge_df"] if config.get("init") == "random" else []
    return config | {name: None for name in idle if name in config} | {"dtype": "float32"}


def check_readable(model: Any, version: int, target: Target) -> None:
    if version > VERSION:
        raise ValueError(
            f"This model file has format {version}, and this kxnn reads up to {VERSION}. "
            "Upgrade kxnn."
        )
    if version == 1 and target.outputs == 1 and hasattr(model, "subnetworks"):
        model.subnetworks = None  # It counted only with several outputs.
