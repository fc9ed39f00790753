"""Shows a fit in TensorBoard."""

import os
import time
from typing import Any

import numpy as np
import tensorflow as tf

from kxnn.training.phases import PhaseCallback
from kxnn.utils.files import inside


class TensorBoard(PhaseCallback):
    """Logs one continuous run over all phases.

    Every epoch gets the losses, the metrics, the phase and the number of terms. Each term's
    importance, each penalty, the orthogonality error and pictures of the terms come as often as
    `budget` allows, and after the last epoch. The model's settings go to the HParams tab.
    A model of your own has no terms, and gets the losses and metrics alone.

    Args:
        log_dir: The run's folder. It gets `train` and `validation`, as from Keras's callback.
        budget: The share of the fit's time that those details may take.
        panels: How many of the most important terms the pictures show.
    """

    writes_files = True

    def __init__(
        self, log_dir: str | os.PathLike[str] = "logs", budget: float = 0.1, panels: int = 8
    ) -> None:
        super().__init__()
        self.log_dir, self.budget, self.panels = os.fspath(log_dir), budget, panels

    def on_train_begin(self, logs: Any = None) -> None:
        from tensorboard.plugins.hparams import api

        self.writers = {
            name: tf.summary.create_file_writer(inside(self.log_dir, name), flush_millis=2000)
            for name in ("train", "validation")
        }
        self.epoch, self.started = 0, time.perf_counter()
        is_ours = hasattr(self.model, "make_phases")
        self.spent = {self._write_numbers: 0.0, self._write_pictures: 0.0} if is_ours else {}
        names = self.model.argument_names() if is_ours else []
        settings = {name: getattr(self.model, name) for name in names}
        settings["model"] = type(self.model).__name__
        plain = {
            name: value
            if isinstance(value, bool | int | float)
            else getattr(value, "__name__", str(value))
            for name, value in settings.items()
        }
        with self.writers["train"].as_default():
            api.hparams(plain)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch
        for name, value in logs.items():
            with self.writers["validation" if name.startswith("val_") else "train"].as_default(
                epoch
            ):
                tf.summary.scalar(f"epoch_{name.removeprefix('val_')}", np.mean(value))
        for write in self.spent:
            before = time.perf_counter()
            if self.spent[write] <= self.budget / 2 * (before - self.started):
                with self.writers["train"].as_default(epoch):
                    write()
                self.spent[write] += time.perf_counter() - before

    def on_train_end(self, logs: Any = None) -> None:
        with self.writers["train"].as_default(self.epoch + 1):
            for write in self.spent:
                write()
        for writer in self.writers.values():
            writer.close()

    def _write_numbers(self) -> None:
        fitted, numbers = self.model.fitted(), dict[str, float]()
        for group in self.model.network.groups.values():
            numbers |= group.measures()
        numbers |= {f"importance/{name}": fitted.importances[t] for name, t in fitted.named.items()}
        if self.run is not None:
            numbers |= {f"penalty/{name}": value for name, value in self.run.penalties().items()}
        for name, value in numbers.items():
            tf.summary.scalar(name, value)

    def _write_pictures(self) -> None:
        # Importing matplotlib takes a while, which only this callback's users should pay.
        from kxnn.plots import effects, style

        sheet = effects(self.model, self.model.terms().term[: self.panels].tolist())
        tf.summary.image("effects", tf.io.decode_png(style.png(sheet, dpi=70))[None])
