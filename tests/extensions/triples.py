"""A new kind of term and a model with it, written as the architecture page says."""

import keras

import kxnn
from kxnn.callbacks import EarlyStopping, Phase, PhaseCallback
from kxnn.terms.interactions import Interaction, Interactions


class Triple(Interaction):
    kind = "triple"
    order = 3


class FirstThree(PhaseCallback):
    """Adds a triple of the first three columns that vary."""

    def on_phase_begin(self, run):
        columns = tuple(run.network.mains.candidates[:3].tolist())
        run.stop_phase = len(columns) < 3
        if not run.stop_phase and not run.network.kept(["triple"]):
            run.network.add("triple", [columns])


@keras.saving.register_keras_serializable("tests")
class TripleNet(kxnn.GAMNet):
    def make_terms(self, schema, **network):
        return [*super().make_terms(schema, **network), Interactions(Triple, schema, 1, **network)]

    def make_phases(self):
        return [
            super().make_phases()[0],
            Phase("triples", ["triple"], [FirstThree(), EarlyStopping()], self.init == "newton"),
            Phase("tune", ["main", "triple"], [EarlyStopping()]),
        ]
