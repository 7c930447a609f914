"""Looks at the state at a mark: takes its digests, and logs them with the values."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import source, values
from .loops import Loops
from .records import DONE, MISSING, Boundary, Digests, Log
from .tree import LARGEST_VARIABLE, Node, Path, name_of
from .walk import Snapshot

MOST_KEPT_BYTES = {False: 256 << 20, True: 8 << 30}  # By whether the boundary follows a save.


def has_only_generators(mark: str) -> bool:
    return mark == DONE or mark.startswith("loader")


class Observer:
    def __init__(self, loops: Loops) -> None:
        self.loops = loops
        self.digests = values.Digests()
        self.unreadable: dict[str, str] = {}
        self.last_body: Digests = {}
        self.moving: set[Path] = (
            set()
        )  # The leaves, other than counters, that have changed from one step to the next.
        self.loader_names: dict[str, str] = {}

    def snapshot(self, frame: FrameType) -> Snapshot:
        def has_state(one: FrameType) -> bool:
            return source.is_own(one.f_code.co_filename) or self.loops.has_function(one.f_code)

        return Snapshot(list(filter(has_state, source.stack_of(frame))))

    def digests_of(self, snapshot: Snapshot, is_wanted: Callable[[Node], bool]) -> Digests:
        digests = {}
        for path, node in snapshot.leaves.items():
            try:
                if is_wanted(node) and not values.is_a_time(node.value):
                    digests[path] = node.digest(self.digests)
            except Exception as error:
                snapshot.note_unreadable(node, error)
        return digests

    def is_unchanged_since(self, boundary: Boundary, frame: FrameType) -> bool | None:
        """Whether the work of the step is yet to come. None if there is nothing to tell by."""
        earlier = [digests for mark, digests in boundary.marks.items() if mark.startswith("body")][-1:]
        now = self.digests_of(self.snapshot(frame), lambda node: node.path in self.moving)
        same = [now[path] == digests[path] for digests in earlier for path in now.keys() & digests.keys()]
        return 2 * sum(same) > len(same) if same else None

    def name_loader(self, frame: FrameType, key: str, loader: Any) -> None:
        if key not in self.loader_names:
            paths = [path for path, node in self.snapshot(frame).containers.items() if node.value is loader]
            self.loader_names[key] = name_of(paths[0]) if paths else "the loader"

    def look(self, boundary: Boundary, mark: str, frame: FrameType, known: set[Path]) -> None:
        """For a resume, which needs only the leaves that earlier runs had."""
        snapshot, is_brief = self.snapshot(frame), has_only_generators(mark)
        digests = self.digests_of(
            snapshot, lambda node: node.is_drawn_from() if is_brief else node.path in known
        )
        if not is_brief:
            # What is left of a loaded checkpoint, whose arrays the job's variables now hold.
            held = {id(node.value) for path, node in snapshot.leaves.items() if len(path) == 1}
            for path, node in snapshot.leaves.items():
                if (
                    len(path) > 1
                    and node.kind == "variable"
                    and values.form_of(node.value) in ("array", "collection")
                    and id(node.value) in held
                ):
                    digests.pop(path, None)
            digests.update(
                {path: MISSING for path in known - snapshot.leaves.keys() if snapshot.could_hold(path)}
            )
            self.unreadable = snapshot.unreadable
        boundary.add(mark, digests)

    def record(self, boundary: Boundary, mark: str, frame: FrameType, log: Log) -> None:
        snapshot, is_brief = self.snapshot(frame), has_only_generators(mark)
        digests = self.digests_of(snapshot, lambda node: node.is_drawn_from() or not is_brief)
        boundary.add(mark, digests)
        if mark.startswith("body"):
            changed = {path for path, digest in digests.items() if self.last_body.get(path, digest) != digest}
            self.moving |= {
                path
                for path in changed
                if values.form_of(snapshot.leaves[path].value) != "text"
                and type(snapshot.leaves[path].value) is not int
            }
            self.last_body = digests
        boundary.has_values &= log.kept_bytes < MOST_KEPT_BYTES[boundary.follows_a_save]
        for path, digest in digests.items() if boundary.has_values and mark != DONE else ():
            node = snapshot.leaves[path]
            if node.kind in ("model", "optimizer") or getattr(node.value, "nbytes", 0) <= LARGEST_VARIABLE:
                with contextlib.suppress(TypeError):  # A long list may hold objects that its sample has not.
                    log.keep(digest, node.value)
        log.add_mark(boundary, mark, snapshot.leaves)
