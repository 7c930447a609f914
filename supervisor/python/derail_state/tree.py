"""The job's state as a tree, whose leaves can be read and replaced."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Union

from . import values
from .source import Place

Key = Union[str, int]  # noqa: UP007
Path = tuple[Key, ...]
Setter = Callable[[Any], object]

LARGEST_VARIABLE = 256 << 20  # In bytes. A larger array is mostly the job's data, and is only sampled.


class Node:
    def __init__(self, path: Path, value: Any, replace: Setter | None, kind: str = "variable") -> None:
        self.path = path
        self.value = value
        self.replace = replace
        self.kind = kind
        self.group: Path | None = None  # Of the object that it is blamed and put back with.
        self.name = ""  # If the path does not tell it.
        self.alias = 0, ""  # A better name for that many of the path's first keys.
        self.is_own = False  # The job's code holds it, rather than a library.
        self.is_copy = False  # `value` was made by a getter, so changing it would change nothing.
        self.is_offered = False
        self.is_iterator = False
        self.library_hops = 0  # How many attributes of libraries' objects lead to it from the job's own.
        self.origin: tuple[Place, str, bool] | None = None  # The arguments of `where_set`.
        self.add: Callable[[Key, Any], object] | None = None  # For a dict or an object: sets a new child.

    def child(self, key: Key, value: Any, replace: Setter | None) -> Node:
        node = copy.copy(self)
        node.path, node.value, node.replace, node.add = (*self.path, key), value, replace, None
        return node

    def as_group(self, kind: str) -> Node:
        node = copy.copy(self)
        node.kind, node.group = kind, self.path
        return node

    def view(self, kind: str, value: Any, replace: Setter) -> Node:
        """The same object as one leaf, through its own getter and setter."""
        node = copy.copy(self)
        node.kind, node.value, node.replace, node.is_copy = kind, value, replace, True
        node.group = self.group if self.kind == kind else None
        return node

    def is_drawn_from(self) -> bool:
        """Then its state after the update says whether the update got the right numbers."""
        return self.kind == "random" or self.is_iterator

    def digest(self, digests: values.Digests) -> bytes:
        is_learned = self.kind in ("model", "optimizer")
        return digests.of(self.value) if is_learned else digests.of(self.value, LARGEST_VARIABLE)

    def put(self, value: Any) -> None:
        if not self.is_copy and values.overwrite(self.value, value):
            return
        if self.replace is None:
            raise TypeError("it cannot be replaced")
        self.replace(value)


def name_of(path: Path) -> str:
    name = str(path[0]).partition("@")[0]
    for key in path[1:]:
        name += f".{key}" if isinstance(key, str) and key.replace(".", "_").isidentifier() else f"[{key!r}]"
    return name
