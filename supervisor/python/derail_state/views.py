"""How to read and replace the state of objects that keep it in native code or under keys that change.

Each view turns a node into the nodes below it. An object without a view is taken attribute by attribute.
"""

from __future__ import annotations

import functools
import operator
import sys
import time
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from . import arrays, source, values
from .tree import Node, name_of

View = Callable[[Node, set[int]], Iterator[Node]]

SECONDS_TO_ADVANCE = 1.0
MODULE_INTERNALS = {"_parameters", "_buffers", "_modules", "_non_persistent_buffers_set", "training"}


def attribute(node: Node, name: str, value: Any) -> Node:
    child = node.child(name, value, functools.partial(object.__setattr__, node.value, name))
    file = source.file_of_module(type(node.value).__module__)
    if source.is_own(file):
        if node.library_hops > 1 and node.group is None:  # As a callback in a trainer's list.
            child.alias = len(node.path), type(node.value).__name__
        child.is_own, child.library_hops = True, 0
        child.origin = (source.Place(file, 1), name, True) if node.group is None else node.origin
    elif source.is_installed(file):
        child.library_hops += 1
        child.is_own &= child.library_hops == 1 and not name.startswith("_")
    return child


def python_generator(node: Node, _seen: set[int]) -> Iterator[Node]:
    yield node.view("random", node.value.getstate(), node.value.setstate)


def numpy_generator(node: Node, _seen: set[int]) -> Iterator[Node]:
    if hasattr(node.value, "get_state"):
        yield node.view("random", node.value.get_state(legacy=False), node.value.set_state)
        return
    bits = getattr(node.value, "bit_generator", node.value)
    yield node.view("random", bits.state, functools.partial(setattr, bits, "state"))


def torch_generator(node: Node, _seen: set[int]) -> Iterator[Node]:
    yield node.view("random", node.value.get_state(), node.value.set_state)


def generator_with_variable(node: Node, _seen: set[int]) -> Iterator[Node]:
    yield node.view("random", node.value.state, node.value.state.assign)


def torch_scaler(node: Node, _seen: set[int]) -> Iterator[Node]:
    yield node.view("scaler", node.value.state_dict(), node.value.load_state_dict)


def torch_optimizer(node: Node, _seen: set[int]) -> Iterator[Node]:
    fields = vars(node.value)
    whole = node.as_group("optimizer")
    if "param_groups" in fields and "state" in fields:
        groups, state = fields["param_groups"], fields["state"]
        parameters = [parameter for group in groups for parameter in group["params"]]

        def plain(entries: dict[str, Any]) -> dict[str, Any]:
            return {
                key: value for key, value in entries.items() if key != "params" and values.is_plain(value)
            }

        def set_entries(targets: list[Any], sources: list[Any]) -> None:
            for target, entries in zip(targets, sources):  # noqa: B905
                target.update(
                    {key: new for key, new in entries.items() if not values.overwrite(target.get(key), new)}
                )

        def set_state(new: list[Any]) -> None:
            set_entries([state[parameter] for parameter in parameters], new)

        states = [plain(state.get(parameter, {})) for parameter in parameters]
        yield whole.child("state", None, None).view("optimizer", states, set_state)
        settings = whole.child("param_groups", None, None)
        yield settings.view("optimizer", list(map(plain, groups)), functools.partial(set_entries, groups))
    for name, value in fields.items():
        if name not in ("param_groups", "state", "defaults") and not name.startswith("_optimizer_"):
            yield attribute(node, name, value)


def torch_module(node: Node, seen: set[int]) -> Iterator[Node]:
    modules, pending = [], [node]
    while pending:
        modules.append(pending.pop())
        for name, inner in reversed(vars(modules[-1].value)["_modules"].items()):
            if inner is not None and id(inner) not in seen:
                seen.add(id(inner))
                pending.append(modules[-1].child(name, inner, None))
    parameters = []
    for module in modules:
        fields = vars(module.value)
        parameters += [one for one in fields["_parameters"].values() if one is not None and one.is_leaf]
        for store in (fields["_parameters"], fields["_buffers"]):
            for name, tensor in store.items():
                leaf = module.child(name, tensor, functools.partial(store.__setitem__, name))
                if name not in fields["_non_persistent_buffers_set"]:
                    leaf.kind, leaf.group = "model", node.path
                yield leaf
        for name, value in fields.items():
            if name not in MODULE_INTERNALS and "_hook" not in name:
                yield attribute(module, name, value)

    def set_all(objects: list[Any], name: str, new: list[Any]) -> None:
        for one, value in zip(objects, new):  # noqa: B905
            setattr(one, name, value)

    for name, objects in ("training", [module.value for module in modules]), ("grad", parameters):
        current = [getattr(one, name) for one in objects]
        leaf = node.child(name, None, None).view(
            "variable", current, functools.partial(set_all, objects, name)
        )
        leaf.is_own = name == "training"  # Gradients mostly differ, since they are cleared before their use.
        yield leaf


def keras_layer(node: Node, seen: set[int]) -> Iterator[Node]:
    layer = node.value
    seen.update(map(id, layer._flatten_layers()))
    weights = list(layer.weights)
    metrics = list(getattr(layer, "metrics_variables", ()))
    known = set(map(id, weights + metrics))
    seeds = [variable for variable in layer.variables if id(variable) not in known]
    for kind, key, variables in ("model", "weights", weights), ("random", "seed_generators", seeds):
        whole = node.child(key, None, None).as_group(kind)
        whole.name = name_of(node.path) + ("" if kind == "model" else ".seed_generator")
        if kind == "random" and len(seeds) == 1:
            owners = [one.name for one in layer._flatten_layers() if vars(one).get("_seed_generators")]
            whole.name = ".".join([name_of(node.path), *owners[:1], "seed_generator"])
        for index, variable in enumerate(variables):
            yield whole.child(index, variable, None)
    for index, variable in enumerate(metrics):
        yield node.child("metrics_variables", None, None).child(index, variable, None)
    if (optimizer := vars(layer).get("optimizer")) is not None and id(optimizer) not in seen:
        seen.add(id(optimizer))
        yield from keras_optimizer(attribute(node, "optimizer", optimizer), seen, layer)
    if source.is_own(source.file_of_module(type(layer).__module__)):
        for name, value in vars(layer).items():
            if not name.startswith("_") and id(value) not in known:
                yield attribute(node, name, value)


def keras_optimizer(node: Node, _seen: set[int], model: Any = None) -> Iterator[Node]:
    def variables() -> list[Any]:
        found = node.value.variables
        return list(found if isinstance(found, list) else found())

    def assign(new: list[Any]) -> None:
        if len(variables()) < len(new) and model is not None:
            node.value.build(model.trainable_variables)
        for variable, value in zip(variables(), new):  # noqa: B905
            variable.assign(value)

    yield node.view("optimizer", variables(), assign)


@functools.cache
def variables_in_loops(code: types.CodeType, line: int) -> set[str]:
    """Unlike a generator's arguments, which may say where a resume begins."""
    return {name for loop in source.loops_around(code, line) for name in source.variables_of(loop).assigned}


def position_of(iterator: Any) -> Any:
    if isinstance(iterator, types.GeneratorType):
        frame = iterator.gi_frame
        if frame is None:
            return None
        moving = variables_in_loops(frame.f_code, frame.f_lineno)
        return {name: one for name, one in frame.f_locals.items() if name in moving and values.is_plain(one)}
    if hasattr(iterator, "__length_hint__"):
        return operator.length_hint(iterator)
    if type(iterator).__name__ == "count":
        return repr(iterator)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _, arguments, *state = iterator.__reduce__()
    parts = [*arguments, *(state[0] if state and type(state[0]) is tuple else ())]
    return [one if values.is_plain(one) else position_of(one) for one in parts]


def iterator(node: Node, _seen: set[int]) -> Iterator[Node]:
    """Its position is put back by advancing it."""
    if isinstance(node.value, types.GeneratorType) and node.value.gi_running:
        return

    def advance(goal: Any) -> None:
        digests = values.Digests()
        wanted = digests.of(goal)
        deadline = time.monotonic() + SECONDS_TO_ADVANCE
        while time.monotonic() < deadline:
            if digests.of(position_of(node.value)) == wanted:
                return
            next(node.value)
        raise ValueError("the iterator does not get to that position")

    leaf = node.view("data", position_of(node.value), advance)
    leaf.is_iterator = True
    yield leaf


def nothing(_node: Node, _seen: set[int]) -> Iterator[Node]:
    yield from ()


ITERATORS = ("generator", "list_iterator", "range_iterator", "tuple_iterator", "enumerate")
VIEWS: dict[tuple[str, str], View] = {
    ("random", "SystemRandom"): nothing,
    ("random", "Random"): python_generator,
    **{("builtins", name): iterator for name in ITERATORS},
    ("itertools", "count"): iterator,
    ("itertools", "cycle"): iterator,
    **{("numpy", name): numpy_generator for name in ("RandomState", "Generator", "BitGenerator")},
    ("torch", "Generator"): torch_generator,
    ("torch", "GradScaler"): torch_scaler,
    ("torch", "Optimizer"): torch_optimizer,
    ("torch", "Module"): torch_module,
    ("torch", "_BaseDataLoaderIter"): nothing,  # batches.py follows these.
    ("tensorflow", "Generator"): generator_with_variable,
    ("keras", "SeedGenerator"): generator_with_variable,
    **{(package, "Layer"): keras_layer for package in ("keras", "tf_keras")},
    ("keras", "BaseOptimizer"): keras_optimizer,
    **{("tf_keras", name): keras_optimizer for name in ("_BaseOptimizer", "OptimizerV2")},
}

# For objects whose attributes tell their state. Those with True are blamed as a whole.
KINDS = {
    **{("torch", name): ("scheduler", True) for name in ("LRScheduler", "_LRScheduler", "ReduceLROnPlateau")},
    **{("torch", name): ("data", False) for name in ("Sampler", "DataLoader", "Dataset")},
    ("flax", "Module"): ("model", True),
    ("flax", "Optimizer"): ("optimizer", True),
    ("flax", "Rngs"): ("random", True),
}


@arrays.cached
def view_of(cls: type) -> View | None:
    found = [VIEWS[base] for base in arrays.ancestry(cls) if base in VIEWS]
    return keras_layer if keras_layer in found else next(iter(found), None)


@arrays.cached
def kind_of(cls: type) -> tuple[str, bool] | None:
    if cls.__module__.startswith("optax."):
        return "optimizer", True
    return next((KINDS[base] for base in arrays.ancestry(cls) if base in KINDS), None)


def global_generators() -> Iterator[tuple[str, Any]]:
    """Only those that exist already."""

    def field(module: str, name: str) -> Any:
        return vars(sys.modules[module]).get(name) if module in sys.modules else None

    keras_state = field("keras.src.backend.common.global_state", "GLOBAL_STATE_TRACKER")
    found = {
        "random": field("random", "_inst"),
        "numpy.random": field("numpy.random.mtrand", "_rand"),
        "torch.default_generator": field("torch", "default_generator"),
        "keras.random": getattr(keras_state, "global_seed_generator", None),
        "tf.random": field("tensorflow.python.ops.stateful_random_ops", "global_generator"),
    }
    for index, generator in enumerate(field("torch.cuda", "default_generators") or ()):
        found[f"torch.cuda.default_generators[{index}]"] = generator
    return ((name, generator) for name, generator in found.items() if generator is not None)
