"""A callback for Keras 3."""

from typing import Any

import keras

from derail import _worker

__all__ = ["DerailCallback"]


class DerailCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Reports each epoch, and each step of the optimizer with its loss. Put it before callbacks that save."""

    def __init__(self) -> None:
        super().__init__()
        self._last_step = 0
        self._has_whole_epoch = False

    def _optimizer_step(self) -> int:
        return int(keras.ops.convert_to_numpy(self.model.optimizer.iterations))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._last_step = self._optimizer_step()
        self._has_whole_epoch = False
        _worker.epoch(epoch)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        # The loss is the epoch's mean so far, which a resume within an epoch begins anew.
        self._has_whole_epoch = self._has_whole_epoch or batch == 0

    def on_train_batch_end(self, batch: int, logs: dict[str, float] | None = None) -> None:
        step = self._optimizer_step()
        if step == self._last_step:  # The gradients are still being accumulated.
            return
        self._last_step = step
        if logs and "loss" in logs:
            _worker.report("loss" if self._has_whole_epoch else "loss_since_resume", logs["loss"])
        _worker.step(step)
