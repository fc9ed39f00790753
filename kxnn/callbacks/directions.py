"""Chooses the ridges' directions for Newton steps."""

from kxnn.newton.ridge_search import RidgeSearch
from kxnn.terms.ridge import Ridge
from kxnn.training.phases import PhaseCallback, Run


class DirectionSearch(PhaseCallback):
    """At the start of a phase, finds sparse directions. `sparsity` is that of the model."""

    def __init__(self, sparsity: float | None) -> None:
        super().__init__()
        self.sparsity = sparsity

    def on_phase_begin(self, run: Run) -> None:
        network = run.network
        if (ridges := network.groups.get(Ridge.kind)) is not None:
            run.notes["candidates"] = {Ridge.kind: len(ridges.sides) * ridges.capacity}
            family, intercept = self.model.target.family, network.intercept.numpy()
            search = RidgeSearch(
                ridges, network.mains.kept(), family, run.rows(), intercept, run.rng
            )
            search.find(self.sparsity)
