"""Shows a fit in TensorBoard."""

import os
import time
from typing import Any

import numpy as np
import tensorflow as tf

from kxnn.terms.fitted import Fitted
from kxnn.training.phases import PhaseCallback, Run
from kxnn.utils.files import inside


class TensorBoard(PhaseCallback):
    """Logs one continuous run over all phases.

    Every epoch gets the losses, the metrics, the phase and the number of terms, and each Newton
    step a point under `newton/`. Each term has an image under `effects/`, with a slider through
    training. The model's settings go to the HParams tab.
    A model of your own has no terms, and gets the losses and metrics alone.

    Args:
        log_dir: The run's folder. It gets `train` and `validation`, as from Keras's callback.
        budget: Images, importances and penalties come after each round of Newton steps, after a
            phase's first epoch, its fourth, its 16th and so on, and at the end. They come in
            between too while they take less than this share of the fit's time.
        panels: How many of the most important terms are drawn during training. The last images
            are of all terms.
    """

    writes_files = True

    def __init__(
        self, log_dir: str | os.PathLike[str] = "logs", budget: float = 0.1, panels: int = 12
    ) -> None:
        super().__init__()
        self.log_dir, self.budget, self.panels = os.fspath(log_dir), budget, panels

    def on_train_begin(self, logs: Any = None) -> None:
        from tensorboard.plugins.hparams import api

        self.writers = {
            name: tf.summary.create_file_writer(inside(self.log_dir, name), flush_millis=2000)
            for name in ("train", "validation", "")
        }
        self.epoch, self.newton_steps, self.spent, self.started = 0, 0, 0.0, time.perf_counter()
        self.is_ours = hasattr(self.model, "make_phases")
        self.drawn: dict[str, Any] = {}
        names = self.model.argument_names() if self.is_ours else []
        settings = {name: getattr(self.model, name) for name in names}
        settings |= {"branches": list(self.model.branches)} if self.is_ours else {}
        settings["model"] = type(self.model).__name__
        plain = {
            name: value
            if isinstance(value, bool | int | float)
            else getattr(value, "__name__", str(value))
            for name, value in settings.items()
            if value not in (None, (), [], {})
        }
        # The tab takes its metrics from the folders below the one that has the settings.
        with self.writers[""].as_default():
            api.hparams(plain, trial_id=self.log_dir)

    def on_phase_begin(self, run: Run) -> None:
        self.in_phase, self.due = 0, 1

    def on_newton_step(self, logs: dict[str, float]) -> None:
        self.newton_steps += 1
        with self.writers["train"].as_default(self.newton_steps):
            for name, value in logs.items():
                tf.summary.scalar(f"newton/{name}", value)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch
        for name, value in logs.items():
            with self.writers["validation" if name.startswith("val_") else "train"].as_default(
                epoch
            ):
                tf.summary.scalar(f"epoch_{name.removeprefix('val_')}", np.mean(value))
        if self.is_ours:
            self.in_phase, before = self.in_phase + 1, time.perf_counter()
            is_due = self.in_phase >= self.due
            self.due *= 4 if is_due else 1
            if is_due or self.spent <= self.budget * (before - self.started):
                self._write_details(epoch, self.panels)
                self.spent += time.perf_counter() - before

    def on_train_end(self, logs: Any = None) -> None:
        if self.is_ours:
            self._write_details(self.epoch + 1, None)
        for writer in self.writers.values():
            writer.close()

    def _write_details(self, step: int, panels: int | None) -> None:
        fitted = self.model.fitted()
        with self.writers["train"].as_default(step):
            self._write_numbers(fitted)
            self._write_pictures(fitted, panels)

    def _write_numbers(self, fitted: Fitted) -> None:
        numbers = {f"importance/{name}": fitted.importances[t] for name, t in fitted.named.items()}
        for group in self.model.network.groups.values():
            numbers |= group.measures()
        if self.run is not None:
            numbers |= {f"penalty/{name}": value for name, value in self.run.penalties().items()}
        for name, value in numbers.items():
            tf.summary.scalar(name, value)

    def _write_pictures(self, fitted: Fitted, panels: int | None) -> None:
        # Importing matplotlib takes a while, which only this callback's users should pay.
        from kxnn.plots import effect, style

        for name, term in list(fitted.named.items())[:panels]:
            values = fitted.effects[term].values
            if values.any() and not np.array_equal(values, self.drawn.get(name, [])):
                self.drawn[name], picture = values, style.png(effect(self.model, name), dpi=80)
                tf.summary.image(f"effects/{name}", tf.io.decode_png(picture)[None])
