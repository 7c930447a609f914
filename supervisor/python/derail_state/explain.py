"""Why a part came back wrong, and where the job makes or first uses it."""

from __future__ import annotations

import contextlib
from typing import Any

from . import source, values
from .changes import Changes
from .compare import Part, is_of_a_loop
from .plan import Plan
from .records import DONE, SAVE, Boundary
from .search import Checkpoints
from .source import Place
from .tree import Path, name_of

MOST_LEAVES_SOUGHT = 3
MOST_NAMES = 4

HOW_TO_SAVE = {
    "random": "random.getstate()",
    "numpy.random": "numpy.random.get_state()",
    "torch.default_generator": "torch.get_rng_state()",
    "torch.cuda.default_generators": "torch.cuda.get_rng_state_all()",
}


class Explainer:
    def __init__(
        self, reference: Boundary, own: Boundary, changes: Changes, plan: Plan, files: Checkpoints
    ) -> None:
        assert reference.run is not None
        self.reference, self.record, self.own = reference, reference.run, own
        self.changes, self.plan, self.files = changes, plan, files
        files.load()
        self.is_searchable = False

    def calibrate(self, parts: list[Part]) -> None:
        """That a value is not found means something only if the search finds those that were restored."""
        restored = [part for part in parts if part.is_changing and part.is_equal() and part.leaf.is_own]
        restored.sort(key=lambda part: (part.leaf.kind != "model", part.leaf.form == "number"))
        self.is_searchable = any(self.is_saved(part, part.paths) for part in restored[:8])

    def is_saved(self, part: Part, paths: list[Path], mark: str = "") -> bool | None:
        marks = [one for one in self.reference.marks if one == mark or (not mark and is_of_a_loop(one))]
        answers = []
        for path in paths[:MOST_LEAVES_SOUGHT]:
            digest = next(
                (self.reference.marks[one][path] for one in marks if path in self.reference.marks[one]), b""
            )
            with contextlib.suppress(OSError):
                answers.append(self.files.holds(self.record.value(digest), str(path[-1]).partition("@")[0]))
        if part.leaf.form == "iterator":
            return None
        return False if False in answers else True if True in answers else None

    def why(self, part: Part) -> tuple[str, str, Place | None]:
        """The reason, what would mend it, and the line that is to blame if there is one."""
        marks = [digests for mark, digests in self.reference.marks.items() if mark != DONE]
        spoiled = [self.changes.spoiled_at(path, {one.get(path) for one in marks}) for path in part.differing]
        if part.is_changing and all(was_right for was_right, _ in spoiled):
            return (
                "changed-after-restore",
                f"restore {part.name} later, after the code that changes it",
                spoiled[0][1],
            )
        at_save, found = self.reference.marks.get(SAVE, {}), self.own.marks[part.first_differing_mark]
        was_right_at_save = all(at_save.get(path) == found[path] for path in part.differing)
        if was_right_at_save and self.is_saved(part, part.differing, SAVE):
            return (
                "not-saved",
                f"{part.name} changes between the save and the next step; save after that",
                None,
            )
        what = (
            HOW_TO_SAVE.get(part.name.partition("[")[0], part.name)
            if "@global" in str(part.path[0])
            else part.name
        )
        if inner := self.inner_names(part):
            what = f"{inner} of {part.name}"
        last = " last" if part.leaf.kind == "random" else ""
        is_saved = self.is_saved(part, part.differing)
        if is_saved:
            return "not-restored", f"restore {what if inner else part.name} from the checkpoint{last}", None
        why = "not-saved" if is_saved is False and self.is_searchable else "unknown"
        return why, f"save {what}, and restore it{last}", None

    def describe(self, part: Part) -> dict[str, Any]:
        why, fix, place = self.why(part)
        action = "changed"
        if place is None and "@global" in str(part.path[0]):
            action, place = "first used", self.changes.first_use(part.path)
        if place is None and part.leaf.origin is not None:
            action, place = "made", source.where_set(*part.leaf.origin)
        where = (
            {"action": action, **place._asdict(), "file": self.plan.name_of(place.file)}
            if place is not None
            else None
        )
        return {"why": why, "fix": fix, "source": where, "detail": self.detail(part)}

    def inner_names(self, part: Part) -> str:
        """Those that differ, unless all do."""
        if len(part.differing) == len(part.paths) or part.leaf.name:
            return ""
        inner = [[key for key in path[len(part.path) :] if str(key)[:1] != "_"] for path in part.differing]
        names = [name_of(tuple(keys)) for keys in inner if keys]
        return ", ".join(names[:MOST_NAMES]) + (
            f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
        )

    def detail(self, part: Part) -> str:
        if inner := self.inner_names(part):
            return f"only {inner}"
        with contextlib.suppress(OSError, KeyError):
            wanted = self.record.value(self.reference.marks[part.first_differing_mark][part.path])
            if type(wanted) in values.SCALARS:
                return f"should be {wanted!r:.40}"
        return ""
