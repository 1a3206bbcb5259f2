"""Turns what `perf script` printed into the recorder's profile."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

from profremote.profile.model import CPU_TIME, EXITING, Frame, Module, Profile
from profremote.profile.readers.perf_stacks import Cache
from profremote.recorder.profilers.base import Capture, Window
from profremote.recorder.profilers.perf.stream.replay import Replay
from profremote.recorder.target.binaries import Substitute
from profremote.symbols.elf.file import ElfError, ElfFile
from profremote.system.procfs import DELETED

# Unwinders print these, in no mapping, once they have run off a stack's end.
_END_MARKERS = (0, (1 << 64) - 1)


def shape(printed: Profile, replay: Replay, windows: Sequence[Window]) -> Capture:
    profile = Profile(metrics=printed.metrics, samples=printed.samples, verdict=printed.verdict)
    capture = Capture(profile, processes_born=replay.births.processes)
    _copy_stacks(printed, capture, replay)
    _label(printed, profile, replay, windows)
    if not profile.metrics:
        profile.add_metric(CPU_TIME)
    return capture


def _copy_stacks(printed: Profile, capture: Capture, replay: Replay) -> None:
    profile = capture.profile
    modules: dict[int, tuple[int, bool, bool]] = {}

    def is_marker(frame: Frame) -> bool:
        return frame.offset in _END_MARKERS and not printed.modules[frame.module].path

    def copy_frame(index: int) -> int:
        frame = printed.frames[index]
        if frame.module not in modules:
            module = printed.modules[frame.module]
            substitute = replay.mappings.substitute(module.path)
            named = not (substitute and substitute.lost)
            modules[frame.module] = (*_true_module(module, substitute, capture), named)
        number, has_offsets, named = modules[frame.module]
        place = frame.function if named else "", number, frame.offset if has_offsets else None
        return profile.frames.intern(Frame._make(place + frame[len(place) :]))

    frames = Cache(copy_frame)
    markers = {index for index, frame in enumerate(printed.frames) if is_marker(frame)}
    stacks = dict.fromkeys(profile.samples.stack, 0)
    for index in stacks:
        stack, first = printed.stacks[index], 0
        while first < len(stack) - 1 and stack[first] in markers:
            first += 1
        stacks[index] = profile.stacks.intern(tuple(map(frames.__getitem__, stack[first:])))
    profile.samples.stack = [stacks[index] for index in profile.samples.stack]


def _true_module(
    printed: Module, substitute: Substitute | None, capture: Capture
) -> tuple[int, bool]:
    """Its number, and whether offsets in it can be told from those in another build."""
    if substitute is None:
        return capture.profile.modules.intern(printed), True
    path = substitute.file.path.removesuffix(DELETED).encode(errors="replace").decode()
    number = capture.profile.modules.intern(
        Module(path, substitute.build_id, deleted=substitute.replaced)
    )
    if substitute.lost:
        capture.lost_builds[number] = substitute.lost
    elif substitute.readable and _is_elf(substitute.readable):
        first = capture.binaries.setdefault(number, substitute.readable)
        return number, bool(substitute.build_id) or first.resolve() == substitute.readable.resolve()
    return number, bool(substitute.build_id) or not substitute.replaced


def _is_elf(path: Path) -> bool:
    with contextlib.suppress(ElfError):
        return bool(ElfFile(path).loads)
    return False


def _label(printed: Profile, profile: Profile, replay: Replay, windows: Sequence[Window]) -> None:
    samples = profile.samples
    starts = [window.start_ns for window in windows]

    def label(key: tuple[int, int]) -> int:
        labels = printed.labels[key[0]]
        if labels.tid < 0:  # In its last moments a thread has given up its number.
            labels = labels._replace(thread=EXITING, tid=0)
        # The main thread's name at the time is exact, also for a process that later execs.
        later = replay.thread_names.get(labels.pid) if labels.pid != labels.tid else ""
        return profile.labels.intern(labels._replace(process=later or labels.process, round=key[1]))

    times = cast("list[int]", samples.time_ns)
    rounds = map(partial(bisect.bisect_left, starts[1:]), times)
    samples.labels = list(map(Cache(label).__getitem__, zip(samples.labels, rounds)))
    samples.time_ns = [time_ns - starts[0] for time_ns in times]
