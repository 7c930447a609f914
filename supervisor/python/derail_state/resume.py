"""A resume beside the runs before it: where it goes on, what differs there, and putting that back."""

from __future__ import annotations

import contextlib
from typing import Any

from . import batches, compare, values
from .changes import Changes
from .explain import Explainer
from .guard import pass_on_the_jobs_error
from .plan import Plan
from .records import SAVE, UPDATE, Batch, Boundary, Record, Update
from .search import Checkpoints
from .source import LoopVariables
from .tree import Path
from .walk import Snapshot

MOST_SUSPECTS = 200
ORDER = "order of samples"


class Resume:
    def __init__(self, plan: Plan, rank: int, records: list[Record], changes: Changes) -> None:
        self.plan, self.records = plan, records
        self.paths = {path for record in records for path in record.leaves}
        self.changes = changes
        self.reference: Boundary | None = None
        self.step: int | None = None
        self.parts: list[compare.Part] = []
        self.explanations: dict[Path, dict[str, Any]] = {}
        self.files = Checkpoints(plan.checkpoints) if plan.explains else None
        self.rates_differ = False
        self.has_full_record = False
        self.has_put_back = False
        self.cannot_put_back: set[str] = set()
        wanted = [one for one in plan.put_back if (one["attempt"], one["rank"]) == (plan.attempt, rank)]
        self.wanted: list[str] = wanted[0]["ids"] if wanted else []
        self.source = self.fullest_boundary(wanted[0]["step"]) if wanted else None

    def fullest_boundary(self, step: int) -> Boundary | None:
        found = [record.boundaries[step] for record in self.records if step in record.boundaries]
        return max(found, key=lambda boundary: len(boundary.marks), default=None)

    def check_source(self, own: Boundary) -> None:
        """A fault that goes by the log may land after another save in each trial."""
        best = compare.find_boundary(self.records, own, None)
        if best is not None and self.source is not None and not self.has_put_back:
            changing = compare.changing_leaves(self.records)
            if compare.likeness(best, own, changing) > compare.likeness(self.source, own, changing) + 0.5:
                self.source = self.fullest_boundary(best.step)

    def locate_by_weights(self, weights: bytes, optimizer: bytes) -> None:
        """A step with a rate of 0 changes only the optimizer."""
        updates = [update for record in self.records for update in record.updates.values()]
        matches = [
            (one.optimizer_before == optimizer, one.step) for one in updates if one.weights_before == weights
        ]
        matches += [(False, one.step + 1) for one in updates if one.weights_after == weights]
        self.step = max(matches)[1] if matches else None

    def finish(self, own: Boundary, variables: LoopVariables) -> None:
        self.reference = compare.find_boundary(self.records, own, self.step or None)
        if self.reference is None:
            return
        # The weights of the start may also be those of a resume that has restored all but them.
        if self.step != 0 or not self.plan.reports_steps:
            self.step = self.reference.step
        self.has_full_record = compare.paired_marks(self.reference, own)[0][0] != SAVE
        self.parts = compare.compare(self.reference, own, variables)
        if self.files is not None:
            explainer = Explainer(self.reference, own, self.changes, self.plan, self.files)
            self.files = None
            explainer.calibrate(self.parts)
            self.explanations = {part.path: explainer.describe(part) for part in self.suspects()}

    def suspects(self) -> list[compare.Part]:
        found = [part for part in self.parts if part.priority() is not None]
        return sorted(found, key=lambda part: (part.priority(), len(part.path)))[:MOST_SUSPECTS]

    def note_update(self, update: Update) -> bool:
        """True if this is news: the learning rates have left those of the earlier run."""
        record = self.reference.run if self.reference is not None else None
        earlier = record.updates.get(update.step) if record is not None else None
        is_news = earlier is not None and earlier.rates != update.rates and not self.rates_differ
        self.rates_differ |= is_news
        return is_news

    def put_back(self, snapshot: Snapshot, mark: str) -> None:
        """At each mark before the work begins, since the job may change a value again between two."""
        record = self.source.run if self.source is not None else None
        if self.source is None or record is None or (mark == UPDATE and len(self.source.marks) > 2):
            return
        digests = self.source.marks.get(mark, {})
        chosen = [(path, name) for path in digests for name in self.wanted if is_part_of(path, record, name)]
        # A change in place must not reach a variable that is to stay as it is.
        paths = {path for path, _ in chosen}
        others = {id(node.value) for path, node in snapshot.leaves.items() if path not in paths}
        for node in (snapshot.leaves[path] for path in paths & snapshot.leaves.keys()):
            node.is_copy |= node.kind == "variable" and id(node.value) in others and node.replace is not None
        # Advancing an iterator may draw from a generator.
        for path, name in sorted(chosen, key=lambda pair: record.leaves[pair[0]].kind != "data"):
            leaf = record.leaves[path]
            if mark.startswith("loader") and leaf.kind != "random":
                continue
            # The head of a loop may use such a variable to skip what is done.
            if mark.startswith("top") and len(path) == 1 and leaf.form == "number":
                continue
            if name not in self.cannot_put_back and (path in snapshot.leaves or snapshot.could_hold(path)):
                self.has_put_back = True
                try:
                    snapshot.put(path, values.thaw(record.value(digests[path])))
                except Exception as error:
                    pass_on_the_jobs_error(error)
                    self.cannot_put_back.add(name)

    def order_to_put_back(self, loader: str) -> list[Any] | None:
        if ORDER not in self.wanted or self.source is None or self.source.run is None:
            return None
        epoch = batches.epoch_at(self.source.run.batches, self.source.step)
        return epoch.after if epoch is not None and epoch.loader == loader else None

    def report(self, own_batches: list[Batch], loader_names: dict[str, str]) -> dict[str, Any]:
        """The members of a StateCompared."""
        suspects = self.suspects()
        shown = [part for part in self.parts if part.leaf.kind != "variable" or part.leaf.is_own]
        shown = [part for part in shown if part.is_changing and part.priority() is None][:MOST_SUSPECTS]
        rows = [self.row_of(part) for part in suspects + shown]
        result: dict[str, Any] = {"step": self.step, "parts": rows, "has_full_record": self.has_full_record}
        if self.reference is None or self.reference.run is None:
            return result
        result["can_put_back"] = self.reference.has_values and any(
            map(compare.is_of_a_loop, self.reference.marks)
        )
        earlier = self.reference.run.batches
        account = batches.account_for(earlier, own_batches, self.reference.step)
        epoch = batches.epoch_at(earlier, self.reference.step)
        if account is not None and epoch is not None:
            result["samples"] = account.text
            order = order_row(account, epoch, loader_names.get(epoch.loader, "the loader"))
            for row in rows:  # The job may have no way to reach such a variable.
                if account.differs and row["priority"] == compare.LIBRARY_ITERABLE and "fix" in row:
                    row["fix"] += f", or {order['fix']}"
            rows.append(order)
        return result

    def row_of(self, part: compare.Part) -> dict[str, Any]:
        may_hold_weights = (
            part.leaf.form in ("array", "iterator")
            or part.leaf.length > 0
            or part.leaf.kind in ("random", "data")
        )  # A list that grows is a history.
        return {
            "id": repr(part.path),
            "name": part.name,
            "kind": part.leaf.kind,
            "is_equal": part.is_equal(),
            "must_be_equal": part.must_be_equal(self.rates_differ),
            "may_matter": part.priority() in range(compare.CONSTANT_NUMBER),
            "may_hold_weights": may_hold_weights,
            "priority": part.priority(),
            "cannot_be_put_back": repr(part.path) in self.cannot_put_back,
            **self.explanations.get(part.path, {}),
        }


def order_row(account: batches.Account, epoch: batches.Epoch, loader: str) -> dict[str, Any]:
    """At the start of an epoch the order follows from generators and samplers, so those are tried first."""
    priority = compare.TYPED_LATER if epoch.before else compare.LIBRARY_VARIABLE
    fix = "save the position in the epoch, and skip that many batches of the same order"
    return {
        "id": ORDER,
        "name": f"position of {loader}" if epoch.before else f"order of {loader}",
        "kind": "data",
        "is_equal": not account.differs,
        "must_be_equal": True,
        "priority": priority if account.differs else None,
        "why": "unknown",
        "fix": fix if epoch.before else "make the order of each epoch follow from the epoch's number",
    }


def is_part_of(path: Path, record: Record, name: str) -> bool:
    with contextlib.suppress(KeyError):
        group = record.leaves[path].group
        if group is not None:
            return repr(group) == name
    return any(repr(path[:length]) == name for length in range(1, len(path) + 1))
