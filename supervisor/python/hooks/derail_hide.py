"""Keeps modules that were imported ahead out of a job's sight until something imports them.

A resume that uses `package.part` without importing it fails in a real start, so it has to in a fork too.
"""

from __future__ import annotations

import contextlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


def variables_of(name: str) -> dict[str, object]:
    try:
        # Asking a lazy module in the usual way would load it.
        variables: dict[str, object] = object.__getattribute__(sys.modules[name], "__dict__")
    except (AttributeError, KeyError):
        return {}
    return variables


class HiddenModules:
    """A finder and a loader. A group is what one import has brought in, and it may need any earlier group."""

    def __init__(self, groups: list[list[str]]) -> None:
        self.groups = groups
        self.group_of = {name: index for index, group in enumerate(groups) for name in group}
        self.modules = {name: sys.modules[name] for name in self.group_of if name in sys.modules}
        self.parents: dict[str, dict[str, object]] = {}
        self.shown = 0  # Groups.

    def hide(self) -> None:
        for name, module in self.modules.items():
            parent, _, attribute = name.rpartition(".")
            variables = {} if self.group_of.get(parent) == self.group_of[name] else variables_of(parent)
            if attribute in variables and variables[attribute] is module:
                self.parents[name] = variables
                del variables[attribute]
        for name in self.modules:
            del sys.modules[name]
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # importlib.util.find_spec and importlib.reload get the real one.
        if name not in self.modules or sys._getframe(2).f_code.co_name != "_find_and_load_unlocked":
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        end = self.group_of[spec.name] + 1
        names = [name for group in self.groups[self.shown : end] for name in group if name in self.modules]
        for name in names:
            self.parents.get(name, {}).setdefault(name.rpartition(".")[2], self.modules[name])
        sys.modules.update({name: self.modules[name] for name in names if name not in sys.modules})
        self.shown = max(self.shown, end)
        module = self.modules[spec.name]
        spec.loader_state = getattr(module, "__spec__", None)
        return module

    def exec_module(self, module: ModuleType) -> None:
        """Python has given it the spec of this loader, which holds its own."""
        with contextlib.suppress(AttributeError):
            module.__spec__ = module.__spec__.loader_state  # type: ignore[union-attr]
