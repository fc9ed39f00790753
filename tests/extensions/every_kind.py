"""A model written as the architecture page says, which has a triple and a ridge on any table."""

import keras
import numpy as np

import kxnn
from kxnn.callbacks import EarlyStopping, Phase, PhaseCallback


class FirstColumns(PhaseCallback):
    """Adds a triple of the first three columns that vary, and a ridge of the first two numbers."""

    def on_phase_begin(self, run):
        network = run.network
        if "triple" in network.groups and not network.kept(["triple"]):
            network.add("triple", [tuple(network.mains.candidates[:3].tolist())])
        if (ridges := network.groups.get("ridge")) and not ridges.kept():
            direction = np.pad([0.8, 0.6], (0, len(ridges.sides) - 2))
            ridges.start(direction[:, None], run.rows(), run.rng)
        run.stop_phase = not network.kept(["triple", "ridge"])


@keras.saving.register_keras_serializable("tests")
class EveryKind(kxnn.HybridNet):
    def make_phases(self):
        *chosen, tune = super().make_phases()
        steering = [FirstColumns(), EarlyStopping()]
        return [*chosen, Phase("all", ["triple", "ridge"], steering, self.init == "newton"), tune]
