"""A host's profile cut down to what a fleet's flame graph needs, so that any fleet's page opens."""

from __future__ import annotations

import bisect
import heapq
import struct
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate
from operator import concat, itemgetter
from typing import cast

from profremote.profile.functions import renumbered
from profremote.profile.model import ABRIDGED, Frame, Labels, Profile, Samples, Table

FLEET_ROWS = 100_000
FEWEST_ROWS = 20
MOST_ROWS = 5000
REST = "[lighter stacks]"
_LEFT_OUT = "Lines, times and threads are left out here. The host's own page has them."

_Row = tuple[tuple[int, ...], int, int]
"""A path, which is the number of its labels and then of its frames; its weight; its samples."""


def by_function(profile: Profile, host: str) -> Profile:
    """By process and function, in the main metric, with no times, threads or addresses."""
    plain = _empty_like(profile, host)
    plain.modules = profile.modules
    frames = [
        plain.frames.intern(Frame(one.function, one.module, inlined=one.inlined, start=one.start))
        for one in profile.frames
    ]
    labels = [
        plain.labels.intern(Labels(host, one.process, state=one.state, idle=one.idle))
        for one in profile.labels
    ]
    if len(plain.frames) == len(frames) and len(set(profile.stacks)) == len(profile.stacks):
        # No two have become one, so each keeps its number.
        plain.stacks, stacks = profile.stacks, profile.samples.stack
    else:
        numbers = [plain.stacks.intern(renumbered(one, frames)) for one in profile.stacks]
        stacks = list(map(numbers.__getitem__, profile.samples.stack))
    samples = profile.samples
    weights: defaultdict[tuple[int, int], int] = defaultdict(int)
    counts = weights.copy()
    rows = zip(stacks, map(labels.__getitem__, samples.labels))
    for row, weight, count in zip(rows, samples.weights[0], samples.count):
        if weight:
            weights[row] += weight
            counts[row] += count
    plain.samples = Samples(
        stack=[stack for stack, _ in weights],
        labels=[label for _, label in weights],
        time_ns=[None] * len(weights),
        count=list(counts.values()),
        weights=[list(weights.values())],
    )
    return plain


def overview(plain: Profile, hosts: int) -> Profile:
    """`plain`, from `by_function`, within one host's share of the fleet's rows.

    The lightest stacks are cut back to where they leave the heavier ones, and end in `REST`.
    No weight is lost.
    """
    samples, frames, stacks = plain.samples, Table(plain.frames), plain.stacks.values
    paths = map(concat, zip(samples.labels), map(stacks.__getitem__, samples.stack))
    rows = cast("list[_Row]", list(zip(paths, samples.weights[0], samples.count)))
    most = min(MOST_ROWS, max(FEWEST_ROWS, FLEET_ROWS // hosts))
    if len(rows) > most:
        rows = _folded(rows, most, frames)

    small = _empty_like(plain, plain.labels[0].host)
    kept = {}
    for number in {number for path, _, _ in rows for number in path[1:]}:
        module = small.modules.intern(plain.modules[frames[number].module])
        kept[number] = small.frames.intern(frames[number]._replace(module=module))
    for (label, *stack), weight, count in rows:
        own_stack = small.stacks.intern(tuple(map(kept.__getitem__, stack)))
        small.add_sample(own_stack, small.labels.intern(plain.labels[label]), [weight], None, count)
    return small


def _empty_like(profile: Profile, host: str) -> Profile:
    recordings = [
        replace(one, host=host, details=one.details | {ABRIDGED: _LEFT_OUT})
        for one in profile.recordings
    ]
    empty = Profile(recordings=recordings, verdict=profile.verdict, estimated=profile.estimated)
    empty.add_metric(profile.metrics[0])
    return empty


def _folded(rows: list[_Row], most: int, frames: Table[Frame]) -> list[_Row]:
    """Opens the call tree from its root, always at the heaviest branch, until the rows are used up.

    Sorted, the paths of a branch lie together, so a branch is a range of them and a depth.
    """
    # As bytes they have the same order, and a long common start is quickly passed.
    ordered = sorted(rows, key=lambda row: struct.pack(f">{len(row[0])}I", *row[0]))
    paths = list(map(itemgetter(0), ordered))
    weights, counts = ([0, *accumulate(map(itemgetter(part), ordered))] for part in (1, 2))
    folded: defaultdict[tuple[int, ...], list[int]] = defaultdict(lambda: [0, 0])
    closed: list[tuple[int, int, int, int]] = []

    def move(start: int, end: int, path: tuple[int, ...], sign: int) -> None:
        _add(
            folded[path],
            sign * (weights[end] - weights[start]),
            sign * (counts[end] - counts[start]),
        )
        if not folded[path][0]:
            del folded[path]

    def rest_of(path: tuple[int, ...]) -> tuple[int, ...]:
        module = frames[path[-1] if len(path) > 1 else 0].module
        return (*path, frames.intern(Frame(REST, module)))

    def branches(start: int, end: int, depth: int) -> None:
        while start < end:
            after = (*paths[start][:depth], paths[start][depth] + 1)
            stop = bisect.bisect_left(paths, after, start, end)
            heapq.heappush(closed, (weights[start] - weights[stop], start, stop, depth))
            start = stop

    def open_branch(start: int, end: int, depth: int) -> None:
        first, last = paths[start], paths[end - 1]
        if end - start == 1:
            return move(start, end, first, 1)
        while depth < len(first) and first[depth] == last[depth]:
            depth += 1
        if depth == len(first):
            move(start, start + 1, first, 1)
            start += 1
        move(start, end, rest_of(first[:depth]), 1)
        return branches(start, end, depth)

    branches(0, len(paths), 0)
    for _, start, end, _ in [closed.pop() for _ in range(len(closed))]:
        open_branch(start, end, 1)
    while closed and len(folded) < most - 1:
        _, start, end, depth = heapq.heappop(closed)
        move(start, end, rest_of(paths[start][:depth]), -1)
        open_branch(start, end, depth + 1)
    return [(path, weight, count) for path, (weight, count) in folded.items()]


def _add(entry: list[int], weight: int, count: int) -> None:
    entry[0] += weight
    entry[1] += count
