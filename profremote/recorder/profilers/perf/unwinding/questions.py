"""Has perf name a digest's addresses and threads, each once, and puts the samples together."""

from __future__ import annotations

import dataclasses
import heapq
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import cast

from profremote.profile.model import Profile, Samples, Table
from profremote.profile.readers.perf_stacks import Cache
from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.perf.unwinding.digest import Digest

_FIRST_NUMBER = 1 << 62
"""A question is a sample with its number for a period."""
_KERNEL_SPACE = 0


class Questions:
    """Show perf the `samples` of each round, and have what it printed `completed`."""

    def __init__(self, digest: Digest) -> None:
        self._digest = digest
        self._asked: list[tuple[int, int, array[int], array[int]]] = []
        """Of each: the task, the space, and the kernel's and the user's addresses."""
        self._addresses: defaultdict[int, set[int]] = defaultdict(set)
        self._frames: defaultdict[int, dict[int, int]] = defaultdict(dict)
        """By space: the addresses that were asked for, and perf's first answer for each."""

    def samples(self, index: int, window: Window) -> Iterator[tuple[int, bytes]]:
        digest = self._digest
        tasks: set[int] = set()
        stacks: set[int] = set()
        parts: set[tuple[int, bytes]] = set()

        def unasked(space: int, part: bytes) -> array[int]:
            new = array("Q")
            if part and (space, part) not in parts:
                parts.add((space, part))
                asked = self._addresses[space]
                new.extend([one for one in array("Q", part) if one not in asked])
                asked.update(new)
            return new

        for time_ns, _, task, number in digest.rows(index, window):
            if number in stacks and task in tasks:
                continue
            stack = digest.stacks[number]
            kernel = unasked(_KERNEL_SPACE, stack.kernel)
            user = unasked(stack.space, stack.leaf) + unasked(stack.space, stack.callers)
            if not (kernel or user or task in tasks):
                kernel, user = array("Q", stack.kernel[:8]), array("Q", stack.leaf)
            tasks.add(task)
            stacks.add(number)
            if kernel or user:
                period = _FIRST_NUMBER + len(self._asked)
                self._asked.append((task, stack.space, kernel, user))
                sample = digest.tasks[task].sample
                yield time_ns, sample(stack, time_ns, period, kernel.tobytes(), user.tobytes())

    def completed(self, printed: Profile, windows: Sequence[Window]) -> Profile | None:
        """With the digest's samples in place of the questions. None if an answer is amiss."""
        old, stacks = printed.samples, Table[tuple[int, ...]]()
        tasks: dict[int, tuple[int, int]] = {}
        rows = []
        answered = 0
        self._addresses.clear()
        for time_ns, number, labels, *weights in zip(
            cast("list[int]", old.time_ns), old.stack, old.labels, *old.weights
        ):
            weight, frames = max(weights), printed.stacks[number]
            metric = weights.index(weight)
            if not 0 <= weight - _FIRST_NUMBER < len(self._asked):
                rows.append((time_ns, stacks.intern(frames), labels, metric, weight))
                continue
            task, space, kernel, user = self._asked[weight - _FIRST_NUMBER]
            if len(frames) != len(kernel) + len(user):
                return None
            # One that is repeated only asks for a thread's name, perhaps after its exit.
            for where, answers in (
                (_KERNEL_SPACE, zip(kernel, reversed(frames))),
                (space, zip(reversed(user), frames)),
            ):
                for address, frame in answers:
                    self._frames[where].setdefault(address, frame)
            tasks[task] = labels, metric
            answered += 1
        if answered != len(self._asked) or self._has_lost_a_mapping(printed):
            return None
        samples = Samples(weights=[[] for _ in old.weights])
        for time_ns, stack, labels, metric, weight in heapq.merge(
            rows, self._rows(windows, tasks, stacks), key=itemgetter(0)
        ):
            samples.time_ns.append(time_ns)
            samples.stack.append(stack)
            samples.labels.append(labels)
            for number, column in enumerate(samples.weights):
                column.append(weight if number == metric else 0)
        samples.count = [1] * len(samples)
        return dataclasses.replace(printed, stacks=stacks, samples=samples)

    def _has_lost_a_mapping(self, printed: Profile) -> bool:
        """Each address lies in one, and the answer for one thread would stand for all others."""
        return not all(
            printed.modules[printed.frames[frame].module].path
            for space, frames in self._frames.items()
            if space != _KERNEL_SPACE
            for frame in frames.values()
        )

    def _rows(
        self,
        windows: Sequence[Window],
        tasks: dict[int, tuple[int, int]],
        stacks: Table[tuple[int, ...]],
    ) -> Iterator[tuple[int, int, int, int, int]]:
        def frames_of(part: tuple[int, bytes]) -> tuple[int, ...]:
            return tuple(map(self._frames[part[0]].__getitem__, reversed(array("Q", part[1]))))

        def stack_of(number: int) -> int:
            space, _, _, kernel, leaf, callers = self._digest.stacks.values[number]
            user = frames[space, callers] + frames[space, leaf]
            return stacks.intern(user + frames[_KERNEL_SPACE, kernel] if kernel else user)

        frames, numbers = Cache(frames_of), Cache(stack_of)
        return (
            (time_ns, numbers[number], tasks[task][0], tasks[task][1], period)
            for index, window in enumerate(windows)
            for time_ns, period, task, number in self._digest.rows(index, window)
        )
