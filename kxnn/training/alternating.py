"""The solver for branches after a Newton start."""

import keras

from kxnn.training.backprop import Backprop
from kxnn.training.job import Job
from kxnn.training.newton import Newton
from kxnn.training.phases import Phase


class Alternating(Backprop):
    """The optimizer trains the branches. After each epoch, Newton steps solve the tables for them.

    Gradient steps on the tables would undo the smoothness that the evidence chose.
    """

    def __init__(
        self, job: Job, phase: Phase, callbacks: keras.callbacks.CallbackList, newton: Newton
    ) -> None:
        super().__init__(job, phase, callbacks, "random")
        self.newton = newton

    def epoch(self) -> None:
        super().epoch()
        self.newton.follow_branches()
