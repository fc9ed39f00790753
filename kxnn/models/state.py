"""A model's settings and layers, and how Keras builds, compiles and saves them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from kxnn import families
from kxnn.families import Family, Tensor
from kxnn.files import drafting, exists
from kxnn.layers import FeatureEncoder
from kxnn.layers.network import AdditiveNetwork
from kxnn.layers.terms import Terms
from kxnn.models.shapes import make_guarantees, read_shapes
from kxnn.names import check_choice, check_count
from kxnn.schema import Schema
from kxnn.scoring import Scorer
from kxnn.target import Target, total_offset
from kxnn.training.run import Phase, Record
from kxnn.training.team import Team

FORMAT_VERSION = 2


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class ModelState(keras.Model, ABC):
    """The Keras side of `AdditiveModel`, whose docstring describes the arguments."""

    built: bool
    encoder: FeatureEncoder
    network: AdditiveNetwork
    optimizer: keras.Optimizer
    detail: ClassVar[int] = 1
    """Multiplies the number of knots of a main effect."""

    def __init__(
        self,
        *,
        family: str | Family = "auto",
        positive_class: Any = None,
        categorical: Sequence[str] = (),
        special_values: Mapping[str, Sequence[float]] | Sequence[float] | None = None,
        monotone: Mapping[str, str] | None = None,
        curvature: Mapping[str, str] | None = None,
        hidden_units: Sequence[int] = (32, 32),
        activation: Any = "relu",
        init: str = "newton",
        seed: int | None = 0,
        **kwargs: Any,
    ) -> None:
        for name in kwargs.keys() - {"name", "trainable", "dtype"}:
            check_choice("argument", name, self.argument_names())
        super().__init__(**kwargs, autocast=False)
        self._convert_input_args, self._allow_non_tensor_positional_args = False, True
        check_choice("init", init, ("newton", "random"))
        check_count("seed", 0 if seed is None else seed)
        self.family = "auto" if family == "auto" else families.get(family)
        self.positive_class = np.asarray(positive_class).item()
        self.categorical = tuple(
            map(str, [categorical] if isinstance(categorical, str) else categorical)
        )
        self.special_values: Any = (
            {str(name): _codes(codes) for name, codes in (special_values or {}).items()}
            if isinstance(special_values, Mapping | None)
            else _codes(special_values)
        )
        self.monotone = read_shapes("monotone", monotone)
        self.curvature = read_shapes("curvature", curvature)
        self.hidden_units = tuple(keras.tree.flatten(hidden_units))
        self.activation = keras.activations.get(activation)
        self.init, self.seed = init, None if seed is None else int(seed)
        self.owns_optimizer, self.jit_choice = True, "auto"
        self._scorer: Scorer | None = None
        self.record = Record()

    @abstractmethod
    def make_terms(self, schema: Schema, **network: Any) -> list[Terms]:
        """The model's groups of terms. `network` holds the subnetworks' shared arguments."""

    @abstractmethod
    def make_phases(self) -> list[Phase]:
        """The model's training phases. A second `fit` runs the last one again."""

    @classmethod
    def argument_names(cls) -> list[str]:
        """The constructor's arguments. Each is kept in an attribute of the same name."""
        inits = [base.__init__ for base in cls.__mro__ if issubclass(base, ModelState)]
        return list(dict.fromkeys(name for init in inits for name in init.__kwdefaults__ or ()))

    def build(self, input_shape: Any = None) -> None:
        self.check_fitted()

    def build_for(self, schema: Schema, target: Target) -> None:
        """Create the layers. Their sizes follow from the data, so `fit` or loading does this."""
        network = {name: getattr(self, name) for name in ("hidden_units", "activation", "seed")}
        with self.distribute_strategy.scope():
            groups = self.make_terms(schema, outputs=target.outputs, dtype=self.dtype, **network)
            guarantees = make_guarantees(self.monotone, self.curvature, schema, target, groups)
            if self.built:  # By cloning, or by a fit that failed.
                del self.encoder, self.network
            self.target, self.encoder = target, FeatureEncoder(schema, name="encoder")
            self.network = AdditiveNetwork(groups, target.outputs, guarantees)
        self.built = True

    @property
    def is_fitted(self) -> bool:
        """It is told by the weights, since a clone has the layers of a fitted model too."""
        with tf.init_scope():
            return self.built and bool(self.network.progress.numpy()[0] >= 0)

    def check_fitted(self) -> None:
        if not self.is_fitted:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def scorer(self) -> Scorer:
        """The present weights as tables."""
        if self._scorer is None or not self._scorer.is_current(self.target):
            self.check_fitted()
            self._scorer = Scorer(self.encoder, self.network, self.target)
        return self._scorer

    def call(self, inputs: Any) -> Tensor:
        """The (rows, outputs) mean, as a differentiable part of a larger model.

        `inputs` is a raw table, or a dict with a tensor per column and per exposure or offset.
        """
        schema = self.encoder.schema
        columns = self.target.shift_columns(schema.names)
        if any(map(tf.is_tensor, keras.tree.flatten(inputs))):
            self.check_fitted()
            if not isinstance(inputs, Mapping):
                inputs = dict(zip(schema.names, keras.ops.unstack(inputs, axis=1), strict=True))
            positions = self.encoder(inputs)
            shifts = {role: keras.ops.ravel(inputs[name]) for role, name in columns.items()}
        else:
            frame = schema.frame(inputs)
            self.scorer().score("eta", frame, {})  # For its warnings.
            positions, shifts = (
                self.encoder.positions(frame),
                self.target.read_shifts(frame, **columns),
            )
        offset = total_offset({role: keras.ops.cast(v, "float64") for role, v in shifts.items()})
        standard = keras.ops.cast(self.network(positions), "float64")
        return self.target.family.mean(self.target.in_target_units(standard) + offset)

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, self.target.outputs), "float64")

    def compile(self, optimizer: Any = None, loss: Any = None, **options: Any) -> None:
        """Optional. What is given holds in every phase; the rest keeps its default.

        The default optimizer is Adam, with a rate that suits the phase and halves on a plateau.
        A loss and metrics get the target and the predicted mean, in the target's units.
        """
        self.owns_optimizer, self.jit_choice = optimizer is None, options.get("jit_compile", "auto")
        self.unweighted_metrics = len(keras.tree.flatten(options.get("metrics") or []))
        self.loss = self._compile_loss = self._compile_metrics = None
        # The training loop applies XLA itself, to the layers behind the encoder.
        options["jit_compile"] = False
        with self.distribute_strategy.scope():
            super().compile(optimizer or keras.optimizers.Adam(), loss, **options)

    def prepare_optimizer(self) -> None:
        """Build the optimizer, or a new one like it if the trainable weights are others now."""
        if not self.compiled:
            self.compile()
        with self.distribute_strategy.scope():
            known = set(map(id, self.optimizer._trainable_variables))
            if self.optimizer.built and not known >= set(map(id, self.trainable_variables)):
                self.optimizer = type(self.optimizer).from_config(self.optimizer.get_config())
            if not self.optimizer.built:
                self.optimizer.build(self.trainable_variables)

    def get_compile_config(self) -> dict[str, Any]:
        own = {"owns_optimizer": self.owns_optimizer, "jit_compile": self.jit_choice}
        return super().get_compile_config() | own if self.compiled else {}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        options = keras.saving.deserialize_keras_object(config)
        owns_optimizer = options.pop("owns_optimizer")
        self.compile(**options)
        self.owns_optimizer = owns_optimizer
        if self.built:
            self.optimizer.build(self.trainable_variables)

    def get_config(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in self.argument_names()}
        settings["activation"] = keras.activations.serialize(self.activation)
        plain = keras.saving.serialize_keras_object(settings)
        return plain | {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ModelState":
        return cls(**keras.saving.deserialize_keras_object(config))

    def get_build_config(self) -> dict[str, Any] | None:
        if not self.built:
            return None
        schema, target = self.encoder.schema.get_config(), self.target.get_config()
        return {
            "format": FORMAT_VERSION,
            "schema": schema,
            "target": target,
            "record": asdict(self.record),
        }

    def build_from_config(self, config: dict[str, Any]) -> None:
        if config["format"] > FORMAT_VERSION:
            raise ValueError(
                f"This model file has format {config['format']}, and this kxnn reads up to "
                f"{FORMAT_VERSION}. Upgrade kxnn."
            )
        self.build_for(Schema.from_config(config["schema"]), Target.from_config(config["target"]))
        self.record = Record(**config["record"])

    def save(
        self, filepath: str | os.PathLike[str], overwrite: bool = True, **options: Any
    ) -> None:
        """Write a `.keras` file. A failure leaves an older file whole."""
        self.check_fitted()
        if Path(filepath).suffix != ".keras":
            raise ValueError(
                f"A model file ends in .keras: got {filepath}. For serving, use export."
            )
        write = super().save

        def replace() -> None:
            if not overwrite and exists(filepath):
                raise FileExistsError(f"{filepath} exists. Pass overwrite=True to replace it.")
            with drafting(filepath) as draft:
                write(draft, **options)

        self.team.on_chief(replace)

    def save_weights(self, *args: Any, **options: Any) -> None:
        self.team.on_chief(super().save_weights, *args, **options)

    def load_weights(self, *args: Any, **options: Any) -> None:
        self.team.alone(super().load_weights, *args, **options)

    @property
    def team(self) -> Team:
        """The workers of the strategy in whose scope the model was made."""
        return Team(self.distribute_strategy)


def _codes(codes: Any) -> tuple[float, ...]:
    try:
        return tuple(float(str(each)) for each in np.atleast_1d(codes))
    except ValueError as error:
        raise ValueError(
            f"special_values takes numbers, as {{'score': [-7, -8]}}: got {codes!r}. Replace a "
            "word in the table by a number or a blank."
        ) from error
