"""Which samples a resume trains on, beside the run that it resumes."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

from .records import Batch

MOST_LISTED = 6


class Epoch(NamedTuple):
    """One pass over the training loader, split at a step."""

    loader: str
    before: list[Any]
    after: list[Any]
    is_whole: bool  # The run was seen to end it.


class Account(NamedTuple):
    differs: bool
    text: str


def training_batches(batches: list[Batch], loader: str | None) -> list[Batch]:
    """A validation loader is gone through within one step."""
    steps = collections.defaultdict(set)
    for batch in batches:
        steps[batch.loader, batch.iterator].add(batch.step)
    if loader is None and steps:
        (loader, _), longest = max(steps.items(), key=lambda item: len(item[1]))
        loader = loader if len(longest) > 1 else None
    return [batch for batch in batches if batch.loader == loader and batch.samples is not None]


def epoch_at(batches: list[Batch], step: int) -> Epoch | None:
    training = training_batches(batches, None)
    first = next((batch for batch in training if batch.step >= step), None)
    if first is None:
        return None
    own = [batch for batch in training if batch.iterator == first.iterator]
    is_whole = training[-1].iterator != first.iterator or batches[-1].samples is None
    before = [batch.samples for batch in own if batch.step < step]
    return Epoch(first.loader, before, [batch.samples for batch in own if batch.step >= step], is_whole)


def listed(verb: str, samples: collections.Counter[Any]) -> str:
    shown = sorted(samples, key=lambda one: (len(str(one)), str(one)))[:MOST_LISTED]
    count = sum(samples.values())
    more = ", ..." if len(samples) > MOST_LISTED else ""
    return f"{verb} {count} sample{'s' * (count != 1)} ({', '.join(map(str, shown))}{more})"


def account_for(reference: list[Batch], resumed: list[Batch], step: int) -> Account | None:
    """For the rest of the epoch in which the resume begins."""
    epoch = epoch_at(reference, step)
    if epoch is None:
        return None
    own = training_batches(resumed, epoch.loader)
    # Before its first update a resume may fetch batches only to throw them away.
    usual = sum(batch.step == step for batch in training_batches(reference, epoch.loader))
    start = max(0, sum(batch.step <= step for batch in own) - usual)
    found = [batch.samples or () for batch in own[start:] if batch.iterator == own[start].iterator]
    is_whole = (
        epoch.is_whole
        and bool(found)
        and (own[-1].iterator != own[start].iterator or resumed[-1].samples is None)
    )
    length = None if is_whole else min(len(found), len(epoch.after))
    if found[:length] == epoch.after[:length]:
        return Account(False, "") if found else None
    before, wanted, got = (
        collections.Counter(sample for batch in part for sample in batch)
        for part in (epoch.before, epoch.after, found)
    )
    repeated = (got - wanted) & before
    skipped = wanted - got if is_whole else collections.Counter()
    texts = [
        listed(verb, samples) for verb, samples in (("repeats", repeated), ("skips", skipped)) if samples
    ]
    other = "takes the same samples in another order" if got == wanted else "takes other samples"
    return Account(True, f"in the epoch of the resume it {' and '.join(texts) or other}")
