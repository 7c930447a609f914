"""Compares a resume's first boundary with the same boundary of an earlier run, part by part."""

from __future__ import annotations

import collections
import functools

from .records import DONE, MISSING, SAVE, UPDATE, Boundary, Leaf, Record
from .source import LoopVariables
from .tree import Path, name_of

# Those with a low number are put back first. An experiment decides, so the order only saves trials.
TYPED, TYPED_LATER, OWN_VARIABLE, CONSTANT_DATA, ITERATOR = range(5)
CONSTANT_NUMBER, LIBRARY_ITERABLE, LIBRARY_VARIABLE = range(5, 8)  # These mostly differ without harm.
LEARNED = ("model", "optimizer", "scheduler", "scaler")
WEIGHT_OF_WEIGHTS = 10


def is_of_a_loop(mark: str) -> bool:
    return mark.startswith(("top ", "body "))


def paired_marks(reference: Boundary, own: Boundary) -> list[tuple[str, str]]:
    """A run that ended right after its save has no other mark."""
    shared = [(mark, mark) for mark in own.marks if mark in reference.marks and mark != SAVE]
    early = [mark for mark in own.marks if is_of_a_loop(mark)]
    if any(is_of_a_loop(mark) or mark == UPDATE for mark, _ in shared) or not early:
        return shared
    return [(SAVE, early[-1])] if SAVE in reference.marks else []


@functools.cache
def digest_counts(record: Record) -> dict[Path, collections.Counter[bytes]]:
    """For each leaf, at how many boundaries it has had each value."""
    counts: dict[Path, collections.Counter[bytes]] = collections.defaultdict(collections.Counter)
    for boundary in record.boundaries.values():
        for path, digest in {pair for digests in boundary.marks.values() for pair in digests.items()}:
            counts[path][digest] += 1
    return counts


def changing_leaves(records: list[Record]) -> set[Path]:
    """All, if no run has come far enough to tell."""
    found = {path for record in records for path, counts in digest_counts(record).items() if len(counts) > 1}
    return found or {path for record in records for path in record.leaves}


def likeness(reference: Boundary, own: Boundary, changing: set[Path]) -> float:
    """Each part that changes in training has a vote, which is weaker if other steps have its value too."""
    record = reference.run
    assert record is not None
    pairs = [
        pair for pair in paired_marks(reference, own) if pair[0] != DONE and not pair[0].startswith("loader")
    ]
    counts = digest_counts(record)
    votes = collections.defaultdict(list)
    for path, leaf in record.leaves.items():
        compared = [(reference.marks[theirs].get(path), own.marks[ours].get(path)) for theirs, ours in pairs]
        if path in changing:
            equal = [counts[path][one] for one, other in compared if one is not None and one == other]
            votes[leaf.group or path, leaf.kind].append(1 / min(equal) ** 2 if equal else 0)
    weights = {"model": WEIGHT_OF_WEIGHTS}
    return sum(weights.get(kind, 1) * sum(group) / len(group) for (_, kind), group in votes.items())


def find_boundary(records: list[Record], own: Boundary, step: int | None) -> Boundary | None:
    """The start is no candidate, since a resume that has lost much is more like it than like its save."""
    whole = {
        one.step
        for record in records
        if record.is_reference
        for one in record.boundaries.values()
        if DONE in one.marks
    }
    changing = changing_leaves(records)
    scored = [
        (likeness(boundary, own, changing), boundary.follows_a_save, index, -boundary.step, boundary)
        for index, record in enumerate(records)
        for boundary in record.boundaries.values()
        if (boundary.step > 0 or SAVE in boundary.marks)
        and step in (None, boundary.step)
        and paired_marks(boundary, own)
        and (record.is_reference or boundary.step not in whole)
    ]
    best = max(scored, key=lambda entry: entry[:4], default=None)
    if best is None or (best[0] == 0 and step is None):
        return None
    # Of the runs that have come to that step, the latest wrote the checkpoint.
    return [entry[4] for entry in scored if entry[4].step == best[4].step][-1]


class Part:
    """What is blamed and put back together: a model, an optimizer, a generator, or one variable."""

    def __init__(self, path: Path, leaf: Leaf) -> None:
        self.path, self.leaf = path, leaf
        length, alias = leaf.alias
        self.name = leaf.name or name_of((alias, *path[length:]) if alias and length <= len(path) else path)
        self.paths: list[Path] = []
        self.differing: list[Path] = []  # At the first mark at which any does.
        self.first_differing_mark = ""
        self.equal_at: dict[str, bool] = {}  # By mark, in order.
        self.is_changing = False
        self.changes_each_step = False
        self.is_set_once = False  # As a setting that is worked out at its first use.
        self.is_in_an_iterable = False  # Of a training loop, so it may choose the batches.

    def before_the_update(self) -> list[bool]:
        return [
            is_equal
            for mark, is_equal in self.equal_at.items()
            if mark != DONE and not mark.startswith("loader")
        ]

    def is_equal(self) -> bool:
        """A step may seed its generator anew, and buffers may differ at the update because the batch did."""
        marks = self.before_the_update()
        if self.leaf.kind == "random":
            return self.equal_at.get(DONE, marks[-1])
        # A generator function has no position before its first use.
        return any(marks) or (self.leaf.form == "iterator" and self.equal_at.get(DONE, False))

    def priority(self) -> int | None:
        """None for a difference that is not worth a trial."""
        leaf, marks = self.leaf, self.before_the_update()
        if all(self.equal_at.values()) or (all(marks) and leaf.kind != "random"):
            return None
        if leaf.form == "iterator":
            return ITERATOR if not self.is_equal() and self.is_changing and leaf.is_own else None
        if leaf.is_offered or (leaf.kind != "variable" and self.is_changing):
            if marks[0]:
                return TYPED_LATER if leaf.kind in ("random", "data") else None
            # One that comes right by itself, as when a loader skips batches, is a last resort.
            return LIBRARY_VARIABLE if marks[-1] else TYPED
        if marks[0] or leaf.kind == "random" or not any(map(is_of_a_loop, self.equal_at)):
            return None
        if self.is_changing and not leaf.is_own:
            return LIBRARY_ITERABLE if self.is_in_an_iterable else LIBRARY_VARIABLE
        if self.is_changing:
            return CONSTANT_NUMBER if self.is_set_once else OWN_VARIABLE
        if leaf.kind in LEARNED or leaf.form in ("array", "collection"):
            return CONSTANT_DATA if leaf.is_own or leaf.kind != "variable" else None
        return CONSTANT_NUMBER if leaf.is_own and leaf.form == "number" and not leaf.is_blank else None

    def must_be_equal(self, rates_differ: bool) -> bool:
        """In a job whose later course cannot tell, because of its noise."""
        if self.leaf.kind == "random":
            return self.changes_each_step
        if self.leaf.kind == "scheduler":
            return rates_differ
        return self.leaf.is_offered or (self.leaf.kind in LEARNED and self.is_changing)


def changes_each_step(record: Record, path: Path) -> bool:
    """Unlike a generator from which only a loader draws a seed, once in an epoch."""
    changes = []
    for boundary in record.boundaries.values():
        marks = [
            digests[path] for mark, digests in boundary.marks.items() if path in digests and mark != SAVE
        ]
        if DONE in boundary.marks and len(marks) > 2:
            changes.append(len(set(marks)) > 1)
    return bool(changes) and all(changes)


def array_trees(record: Record, differing: set[Path], compared: set[Path]) -> dict[Path, Path]:
    """The root for each leaf of a tree of arrays in which all that changes differs, as in a lost pytree."""
    counts = digest_counts(record)
    below = collections.defaultdict(list)
    for path in compared:
        if len(counts[path]) > 1 or path in differing:
            for length in range(1, len(path)):
                below[path[:length]].append(path)
    roots: dict[Path, Path] = {}
    for root in sorted(below, key=lambda root: (-len(below[root]), -len(root))):
        leaves = [record.leaves[path] for path in below[root]]
        is_one_tree = all(leaf.form == "array" and leaf.kind == "variable" for leaf in leaves)
        if len(leaves) > 1 and is_one_tree and differing.issuperset(below[root]):
            roots.update({path: root for path in below[root] if path not in roots})
    return roots


def compare(reference: Boundary, own: Boundary, variables: LoopVariables) -> list[Part]:
    record = reference.run
    assert record is not None
    counts = digest_counts(record)
    equal: dict[str, dict[Path, bool]] = {}
    for theirs, ours in paired_marks(reference, own):
        wanted, found = reference.marks[theirs], own.marks[ours]
        equal[ours] = {
            path: found[path] == wanted[path] for path in wanted.keys() & found.keys() & record.leaves.keys()
        }
    early = {path for mark in equal if mark != DONE and not mark.startswith("loader") for path in equal[mark]}
    differing = {
        path for mark in equal if is_of_a_loop(mark) for path, same in equal[mark].items() if not same
    }
    roots = array_trees(record, differing, early)

    parts: dict[Path, Part] = {}
    for path, leaf in record.leaves.items():
        variable = str(path[0]).partition("@")[0]
        if path not in early or (
            variable in variables.targets and leaf.kind == "variable" and leaf.form != "number"
        ):
            continue
        key = leaf.group or roots.get(path, path)
        part = parts.setdefault(key, Part(key, leaf))
        part.paths.append(path)
        part.is_in_an_iterable = variable in variables.iterables
        part.is_set_once = leaf.form == "number" and len(path) > 1 and len(counts[path]) == 2
        part.is_changing |= len(counts[path].keys() - {MISSING}) > 1 or (
            len(path) == 1 and variable in variables.assigned
        )
    for part in parts.values():
        for mark, leaves in equal.items():
            if known := [path for path in part.paths if path in leaves]:
                wrong = [path for path in known if not leaves[path]]
                part.equal_at[mark] = not wrong
                if wrong and not part.differing:
                    part.differing, part.first_differing_mark = wrong, mark
        if part.leaf.kind == "random":
            part.changes_each_step = any(changes_each_step(record, path) for path in part.paths)
    return list(parts.values())
