"""Hears from PyTorch and Keras of their updates and batches. Other jobs are followed by their loops alone."""

from __future__ import annotations

import collections
import functools
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from . import arrays, source, values

if TYPE_CHECKING:
    from .watcher import Watcher

SAMPLED_TENSORS = 8


def wrap(owner: Any, name: str, before: Any = None, after: Any = None) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if before is not None:
            before(*arguments[:1])
        result = original(*arguments, **options)
        if after is not None:
            after(*arguments[:1])
        return result

    setattr(owner, name, wrapper)


def fingerprint(tensors: list[Any]) -> bytes:
    chosen = tensors[:: max(1, len(tensors) // SAMPLED_TENSORS)] + tensors[-1:]
    return values.Digests().of(chosen, largest=0)


class TorchUpdates:
    """The steps are those of the first optimizer that makes one."""

    def __init__(self, watcher: Watcher, torch: Any) -> None:
        self.watcher, self.torch = watcher, torch
        self.counted: Callable[[], object] = lambda: None
        self.outermost: FrameType | None = None  # A subclass's step may call its base class's.
        self.before: tuple[bytes, bytes] = (b"", b"")
        hooks = sys.modules["torch.optim.optimizer"]
        if hasattr(hooks, "register_optimizer_step_pre_hook"):
            hooks.register_optimizer_step_pre_hook(self.unless_compiling(self.on_step))
            hooks.register_optimizer_step_post_hook(self.unless_compiling(self.on_stepped))
        wrap(torch.autograd, "backward", self.unless_compiling(lambda *_: watcher.on_work()))
        wrap(torch, "save", after=watcher.guarded(lambda *_: watcher.on_native_write()))

    def unless_compiling(self, action: Callable[..., None]) -> Callable[..., None]:
        guarded = self.watcher.guarded(action)
        is_compiling = getattr(getattr(self.torch, "compiler", None), "is_compiling", bool)

        def hook(*arguments: Any) -> None:
            if not is_compiling():
                guarded(*arguments[:1], sys._getframe(1))

        return hook

    def is_counted(self, optimizer: Any) -> bool:
        """A job may make its optimizer anew, as after unfreezing layers."""
        if self.counted() is None:
            self.counted = weakref.ref(optimizer)
        return self.counted() is optimizer

    def weights_of(self, optimizer: Any) -> list[Any]:
        return [one for group in optimizer.param_groups for one in group["params"] if one.requires_grad]

    def on_step(self, optimizer: Any, caller: FrameType) -> None:
        if not self.is_counted(optimizer) or self.outermost in source.stack_of(caller):
            return
        self.outermost, weights = caller, self.weights_of(optimizer)
        state = optimizer.state.get(weights[0], {}) if weights else {}
        self.before = (
            fingerprint(weights),
            fingerprint([one for one in state.values() if values.is_plain(one)]),
        )
        self.watcher.on_update(self.before)

    def on_stepped(self, optimizer: Any, caller: FrameType) -> None:
        if caller is self.outermost:
            self.outermost = None
            rates = values.Digests().of([group.get("lr") for group in optimizer.param_groups])
            self.watcher.on_updated(
                (self.before[0], fingerprint(self.weights_of(optimizer)), self.before[1], rates)
            )


class TorchLoaders:
    """Follows the indices that a DataLoader's sampler gives, until their batch is handed out."""

    def __init__(self, watcher: Watcher, module: Any) -> None:
        self.watcher = watcher
        self.count = 0
        iterator = module._BaseDataLoaderIter
        wrap(module.DataLoader, "__iter__", watcher.guarded(self.on_iter))
        wrap(iterator, "__next__", after=watcher.guarded(self.on_batch))
        next_index = iterator._next_index

        def indices(iterator: Any) -> Any:
            watcher.guarded(self.take_notes)(iterator)
            notes = vars(iterator).get("_derail_notes")
            if notes is None or watcher.guarded.has_failed:
                return next_index(iterator)
            if notes["order"] is not None and not notes["order"]:
                raise StopIteration
            found = next_index(iterator) if notes["order"] is None else list(notes["order"].popleft())
            notes["pending"].append(found)
            return found

        iterator._next_index = indices

    def on_iter(self, loader: Any) -> None:
        self.watcher.on_loader(self.key_of(loader.dataset), loader)

    def key_of(self, dataset: Any) -> str:
        """The same in every run. The length of a stream may take a pass over it."""
        if ("torch", "IterableDataset") in arrays.ancestry(type(dataset)):
            return ""
        try:
            return f"{type(dataset).__name__} of {len(dataset)}"
        except (NotImplementedError, TypeError):
            return type(dataset).__name__

    def take_notes(self, iterator: Any) -> None:
        """They go by the sampler's iterator, since persistent workers keep the loader's over the epochs."""
        notes: dict[str, Any] | None = vars(iterator).get("_derail_notes")
        if notes is None or notes["sampler"] is not iterator._sampler_iter:
            self.count += 1
            key = self.key_of(iterator._dataset)
            order = self.watcher.order_to_put_back(key)
            iterator._derail_notes = {
                "sampler": iterator._sampler_iter,
                "key": key,
                "number": self.count,
                "pending": collections.deque(),
                "order": None if order is None else collections.deque(order),
            }

    def on_batch(self, iterator: Any) -> None:
        notes = vars(iterator).get("_derail_notes")
        if notes is not None and notes["pending"]:
            found = notes["pending"].popleft()
            found = found.tolist() if arrays.library_of(type(found)) else found
            samples = [
                one.item() if hasattr(one, "item") else one
                for one in (found if type(found) is list else [found])
            ]
            if notes["key"] and set(map(type, samples)) <= values.SCALARS:
                self.watcher.on_batch(notes["key"], notes["number"], tuple(samples))


def follow_torch(watcher: Watcher, torch: Any) -> None:
    TorchUpdates(watcher, torch)
    if watcher.plan.records:
        TorchLoaders(watcher, sys.modules["torch.utils.data.dataloader"])


def follow_keras(watcher: Watcher, module: Any) -> None:
    """Its update is part of a compiled function, so a step is a batch."""
    wrap(
        module.CallbackList, "on_train_batch_begin", after=watcher.guarded(lambda *_: watcher.on_update(None))
    )
    wrap(module.CallbackList, "on_train_batch_end", watcher.guarded(lambda *_: watcher.on_updated(None)))


FOLLOWERS = {
    "torch": follow_torch,
    "keras.src.callbacks.callback_list": follow_keras,
    "tf_keras.src.callbacks": follow_keras,
}


class ImportWatch:
    """A finder that leaves the finding to the others, and follows a framework once it is imported."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        for name, follow in FOLLOWERS.items():
            if name in sys.modules:
                follow(watcher, sys.modules[name])
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in FOLLOWERS:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next((one for one in others if one is not None), None)
        if spec is not None and spec.loader is not None:
            follow = functools.partial(FOLLOWERS[name], self.watcher)
            wrap(spec.loader, "exec_module", after=self.watcher.guarded(follow))
        return spec


def causes_of_noise() -> list[str]:
    """Settings that are known to make arithmetic differ from run to run."""
    causes = []
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        if not torch.are_deterministic_algorithms_enabled():
            causes.append("CUDA kernels, since torch.use_deterministic_algorithms is off")
        if torch.backends.cudnn.benchmark:
            causes.append("torch.backends.cudnn.benchmark")
    elif torch is not None and torch.get_num_threads() > 1:
        causes.append(f"PyTorch's {torch.get_num_threads()} threads")
    if "jax_plugins" in sys.modules and "jax" in sys.modules:
        causes.append("XLA's GPU kernels, without --xla_gpu_deterministic_ops")
    return causes
