"""What Keras's own callbacks need, to keep their meaning over several phases."""

from collections.abc import Callable, Sequence

import keras
from keras.callbacks import Callback

WRITERS = (
    keras.callbacks.BackupAndRestore,
    keras.callbacks.CSVLogger,
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.TensorBoard,
)
OF_THE_OPTIMIZER = (
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.SwapEMAWeights,
)


def writes_files(callback: Callback) -> bool:
    """Only a cluster's chief runs such a callback."""
    return getattr(callback, "writes_files", isinstance(callback, WRITERS))


def needs_backpropagation(callback: Callback) -> bool:
    return getattr(callback, "needs_backpropagation", isinstance(callback, OF_THE_OPTIMIZER))


def has_hook(callbacks: keras.callbacks.CallbackList, *events: str) -> bool:
    """Whether a callback wants to hear of these batches, which rules out running them as one."""
    hooks = [f"on_{event}_{end}" for event in events for end in ("begin", "end")]
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook)
        for callback in callbacks.callbacks
        for hook in hooks
        if getattr(callback, "hears_batches", True)
    )


class Monitors:
    """The stock callbacks that remember a best epoch."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self.stoppers = [c for c in callbacks if isinstance(c, keras.callbacks.EarlyStopping)]
        self.savers = [c for c in callbacks if isinstance(c, keras.callbacks.ModelCheckpoint)]
        self.patience = max((c.patience + c.start_from_epoch for c in self.stoppers), default=0)
        """A phase must not end before a more patient stopper of the user's would end it."""

    def begin_round(self, epoch: int, present_logs: Callable[[], dict[str, float]]) -> None:
        """Stoppers start anew from the present weights. Earlier ones would undo decisions."""
        logs = present_logs() if self.stoppers else {}
        for stopper in self.stoppers:
            stopper.best = stopper.best_weights = None
            if stopper.monitor in logs:
                stopper.on_epoch_end(max(epoch - 1, 0), logs)
                stopper.model.stop_training = False
            stopper.wait = stopper.stopped_epoch = 0

    def take_back_stop(self, epoch: int) -> bool:
        """Whether a stopper has just ended the fit, where it should end only the phase."""
        stopped = [each for each in self.stoppers if each.stopped_epoch == epoch > 0]
        for stopper in stopped:
            stopper.wait = stopper.stopped_epoch = 0
            stopper.model.stop_training = False
        return bool(stopped)

    def forget_checkpoints(self) -> None:
        """The best so far holds terms that have since been rejected."""
        for saver in self.savers:
            saver.best = None
