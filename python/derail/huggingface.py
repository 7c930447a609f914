"""A callback for the Trainer of Hugging Face Transformers."""

from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState

from derail import _worker

__all__ = ["DerailCallback"]


class DerailCallback(TrainerCallback):  # type: ignore[misc]
    """Reports each step, a resume, and the loss of a step that the Trainer logs."""

    def __init__(self) -> None:
        self._awaits_loss = False
        self._is_mean_partial = False

    def on_train_begin(self, arguments: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if state.global_step > 0:
            _worker.resumed(state.global_step)
        # The Trainer logs the mean since its last log, but forgets the steps before a resume.
        logged = [entry["step"] for entry in state.log_history if "loss" in entry]
        self._is_mean_partial = state.global_step != max(logged, default=0)

    def on_step_end(self, arguments: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._awaits_loss = control.should_log
        if not self._awaits_loss:
            _worker.step(state.global_step)

    def on_log(self, arguments: Any, state: TrainerState, control: TrainerControl, **rest: Any) -> None:
        if self._awaits_loss and "loss" in rest["logs"]:
            self._awaits_loss = False
            _worker.report("loss_since_resume" if self._is_mean_partial else "loss", rest["logs"]["loss"])
            self._is_mean_partial = False
            _worker.step(state.global_step)
