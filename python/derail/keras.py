"""A callback for Keras 3."""

from typing import Any

import keras

from derail import _worker

__all__ = ["DerailCallback"]


class DerailCallback(keras.callbacks.Callback):  # type: ignore[misc]
    """Reports each epoch, and each step with its loss. Put it before the callbacks that save."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        _worker.epoch(epoch)

    def on_train_batch_end(self, batch: int, logs: dict[str, float] | None = None) -> None:
        if logs and "loss" in logs:
            _worker.report("loss", logs["loss"])
        _worker.step(int(self.model.optimizer.iterations.numpy()))
