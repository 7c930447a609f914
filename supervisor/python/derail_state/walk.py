"""Finds the job's state: all that can be reached from its variables, and the libraries' global generators."""

from __future__ import annotations

import collections
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

from . import arrays, source, values, views
from .guard import pass_on_the_jobs_error
from .lines import set_local
from .tree import Key, Node, Path, name_of

MOST_NODES = 100_000
DEEPEST = 16
MOST_CHILDREN = 1000
OPEN_STANDARD_TYPES = {"SimpleNamespace", "Namespace"}  # The rest are handles, locks, loggers and the like.

offered: dict[str, Any] = {}  # By `derail.state`.


@arrays.cached
def is_opaque(cls: type) -> bool:
    file = source.file_of_module(cls.__module__)
    return (
        not source.is_own(file) and not source.is_installed(file) and cls.__name__ not in OPEN_STANDARD_TYPES
    )


@arrays.cached
def slots_of(cls: type) -> list[tuple[str, Any]]:
    fields = [field for base in cls.__mro__ for field in vars(base).items()]
    return [
        (name, one) for name, one in fields if type(one) is types.MemberDescriptorType and name[:2] != "__"
    ]


@functools.cache
def own_modules(_count: int) -> list[str]:
    return sorted(name for name in list(sys.modules) if source.is_own(source.file_of_module(name)))


def is_a_leaf(value: Any) -> bool:
    """A small dict with names for keys is taken apart, so that one entry can be blamed."""
    if type(value) in values.DICTS and len(value) <= MOST_CHILDREN and all(type(key) is str for key in value):
        return False
    return values.is_plain(value)


def tuple_items(node: Node) -> Iterator[Node]:
    items, fields = list(node.value), getattr(type(node.value), "_fields", None)

    def replace(index: int, new: Any) -> None:
        if node.replace is None:
            raise TypeError("it cannot be replaced")
        items[index] = new
        node.replace(tuple.__new__(type(node.value), items))

    for index, item in enumerate(items[:MOST_CHILDREN]):
        yield node.child(fields[index] if fields else index, item, functools.partial(replace, index))


def entries(node: Node, base: Any, pairs: list[tuple[Any, Any]]) -> Iterator[Node]:
    for position, (key, item) in enumerate(pairs[:MOST_CHILDREN]):
        label: Key = key if type(key) in (str, int) else position
        yield node.child(label, item, functools.partial(base.__setitem__, node.value, key))


def attributes(node: Node) -> Iterator[Node]:
    value, cls = node.value, type(node.value)
    if cls.__dictoffset__ != 0:
        node.add = node.add or (lambda name, new: object.__setattr__(value, str(name), new))
        for name, item in list(object.__getattribute__(value, "__dict__").items()):
            if type(name) is str and not name.startswith("__"):
                yield views.attribute(node, name, item)
    for name, slot in slots_of(cls):
        try:
            yield views.attribute(node, name, slot.__get__(value))
        except AttributeError:
            continue


def definitions(node: Node) -> Iterator[Node]:
    """What a class or a function of the job's own keeps."""
    value = node.value
    if isinstance(value, type):
        if source.is_own(source.file_of_module(value.__module__)):
            for name, item in list(vars(value).items()):
                if not name.startswith("_") and not callable(item):
                    yield node.child(name, item, functools.partial(setattr, value, name))
    elif source.is_own(value.__code__.co_filename):
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):  # noqa: B905
            if cell != types.CellType():
                yield node.child(name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents"))
        yield from attributes(node)


def children(node: Node) -> Iterator[Node]:
    value, cls = node.value, type(node.value)
    if cls is types.FunctionType or issubclass(cls, type):
        yield from definitions(node)
        return
    if cls is types.MethodType:
        yield node.child("__self__", value.__self__, None)
    elif issubclass(cls, tuple):
        yield from tuple_items(node)
    elif issubclass(cls, dict):
        base = collections.OrderedDict if issubclass(cls, collections.OrderedDict) else dict
        node.add = functools.partial(base.__setitem__, value)
        yield from entries(node, base, list(dict.items(value)))
    for sequence in (list, collections.deque):
        if issubclass(cls, sequence):
            yield from entries(node, sequence, list(enumerate(sequence.__iter__(value))))
    if not is_opaque(cls):
        yield from attributes(node)


class Snapshot:
    """The leaves at one moment. It holds the job's objects, so it must not be kept."""

    def __init__(self, frames: list[types.FrameType]) -> None:
        """Without frames it has only the global generators."""
        self.leaves: dict[Path, Node] = {}
        self.containers: dict[Path, Node] = {}
        self.unreadable: dict[str, str] = {}
        self.seen: set[int] = set()
        self.roots: set[str] = set()
        self.nodes_left = MOST_NODES
        for name, generator in views.global_generators():
            self.walk([Node((name + "@global",), generator, None)])
        if not frames:
            return
        self.walk(self.roots_in(offered, None))
        # Scope by scope from the outside, so that an object has the same name at every mark.
        for frame in frames:
            self.walk(self.roots_in(frame.f_locals, frame))
        scopes = {id(frame.f_globals) for frame in frames if frame.f_code.co_name == "<module>"}
        for name in own_modules(len(sys.modules)):
            if name in sys.modules and id(scope := vars(sys.modules[name])) not in scopes:
                self.walk(self.roots_in(scope, None, name))

    def roots_in(self, scope: Any, frame: types.FrameType | None, module: str = "") -> list[Node]:
        roots = []
        for name, value in list(scope.items()):
            if name.startswith("__") or type(value) is types.ModuleType:
                continue
            key = f"{module}.{name}" if module else name
            if key in self.roots and frame is not None:
                key += "@" + frame.f_code.co_name
            self.roots.add(key)
            if frame is None:
                node = Node((key,), value, functools.partial(scope.__setitem__, name))
                home = source.Place(source.file_of_module(module), 1)
            else:
                node = Node((key,), value, functools.partial(set_local, frame, name))
                home = source.Place(frame.f_code.co_filename, frame.f_code.co_firstlineno)
            node.is_offered = scope is offered
            node.is_own = node.is_offered or source.is_own(home.file)
            node.origin = (home, name, False)
            roots.append(node)
        return roots

    def walk(self, roots: list[Node]) -> None:
        """Breadth first, so that each object gets its shortest name."""
        queue = collections.deque(roots)
        while queue and self.nodes_left > 0:
            node = queue.popleft()
            self.nodes_left -= 1
            try:
                queue += self.expand(node)
            except Exception as error:
                self.note_unreadable(node, error)

    def note_unreadable(self, node: Node, error: Exception) -> None:
        pass_on_the_jobs_error(error)
        if node.is_own:
            self.unreadable[name_of(node.path)] = type(error).__name__

    def expand(self, node: Node) -> list[Node]:
        value, cls = node.value, type(node.value)
        if node.is_copy or is_a_leaf(value):
            library = arrays.library_of(cls)
            if library == "jax-key" or (library == "jax" and value.shape == (2,) and value.dtype == "uint32"):
                node.kind = "random"
            self.leaves[node.path] = node
            return []
        # A plain dict is followed under each of its names, since a resume may leave two names for one.
        if len(node.path) > DEEPEST or (id(value) in self.seen and not values.is_plain(value)):
            return []
        self.seen.add(id(value))
        view, kind = views.view_of(cls), views.kind_of(cls)
        if view is not None:
            node.kind, node.group = ("variable", None) if node.kind != "random" else (node.kind, node.group)
            return list(view(node, self.seen))
        if kind is not None and kind[0] != node.kind:
            node.kind, node.group = kind[0], node.path if kind[1] else None
        self.containers[node.path] = node
        return list(children(node))

    def put(self, path: Path, value: Any) -> None:
        """Makes the dicts on the way, where a resume has none yet."""
        if path in self.leaves:
            return self.leaves[path].put(value)
        if len(path) == 1:
            raise TypeError("the variable is not set")
        parent = self.containers.get(path[:-1])
        if parent is None:
            parent = self.containers[path[:-1]] = Node(path[:-1], {}, None)
            parent.add = parent.value.__setitem__
            self.put(path[:-1], parent.value)
        if parent.add is None:
            raise TypeError("it cannot be added")
        parent.add(path[-1], value)
        return None

    def could_hold(self, path: Path) -> bool:
        """Whether a leaf is really missing, as opposed to out of sight or not yet assigned."""
        for length in range(len(path) - 1, 0, -1):
            if path[:length] in self.containers:
                return (
                    self.nodes_left > 0
                    and type(self.containers[path[:length]].value) in values.DICTS
                    or (length == len(path) - 1 and self.containers[path[:length]].is_own)
                )
            if path[:length] in self.leaves:
                return self.leaves[path[:length]].value is None
        return False
