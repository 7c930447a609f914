"""A callback for PyTorch Lightning."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from derail import _worker

__all__ = ["DerailCallback"]


class DerailCallback(Callback):  # type: ignore[misc]
    """Reports each epoch, each step of the optimizer with its loss, and a resume."""

    def __init__(self) -> None:
        self._last_step = 0

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._last_step = trainer.global_step
        if trainer.global_step > 0:
            _worker.resumed(trainer.global_step)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        _worker.epoch(trainer.current_epoch)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        if trainer.global_step == self._last_step:  # The gradients are still being accumulated.
            return
        self._last_step = trainer.global_step
        loss = outputs.get("loss") if isinstance(outputs, dict) else outputs
        if loss is not None:
            _worker.report("loss", loss)
        _worker.step(trainer.global_step)
