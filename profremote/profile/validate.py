"""Checks that a profile from outside is one that the reports can rely on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from profremote.contract.wording import Words
from profremote.profile.limits import MAX_DEPTH
from profremote.profile.model import Profile, Recording
from profremote.profile.verdict import GRADES

MAX_NUMBER = 1 << 64

_TYPES: dict[str, set[type]] = {"s": {str, Words}, "i": {int}, "b": {bool}, "?": {int, type(None)}}


class InvalidProfile(Exception):
    pass


def validate(profile: Profile) -> None:
    _check_rows("metrics", profile.metrics, "ss")
    _check_rows("modules", profile.modules.values, "sssb")
    _check_rows("frames", profile.frames.values, "si?sib?")
    _check_rows("labels", profile.labels.values, "ssisiisbss")
    _check_rows("calls", profile.calls, "?ii")
    _check_rows("callee weights", profile.callee_weights, "isi")
    _check_rows("findings", profile.verdict.findings, "sssss")
    _check_rows("disassembly", profile.disassembly, "si")
    for code in profile.disassembly:
        _check_rows("instructions", code.instructions, "issi")
    for lines in profile.sources.values():
        _check_types("sources", lines.values(), {str})
    for recording in profile.recordings:
        _check_recording(recording)
    _check_types("estimated", [profile.estimated], {bool})
    if any(finding.grade not in GRADES for finding in profile.verdict.findings):
        raise InvalidProfile("a finding has an unknown grade")

    modules = [frame.module for frame in profile.frames]
    modules += [code.module for code in profile.disassembly]
    _check_range("module numbers", modules, len(profile.modules))
    if max(map(len, profile.stacks), default=0) > MAX_DEPTH:
        raise InvalidProfile(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
    frames = set(chain.from_iterable(profile.stacks))
    frames.update(end for call in profile.calls for end in call[:2] if end is not None)
    frames.update(one.frame for one in profile.callee_weights)
    _check_range("frame numbers", list(frames), len(profile.frames))
    _check_types("frame numbers", [sum(map(sum, profile.stacks))], {int})  # A set takes 1.0 for 1.
    _check_samples(profile)


def _check_samples(profile: Profile) -> None:
    samples = profile.samples
    columns = [samples.stack, samples.labels, samples.time_ns, samples.count, *samples.weights]
    if any(not isinstance(column, list) or len(column) != len(samples) for column in columns):
        raise InvalidProfile("the samples' columns differ in length")
    if len(samples.weights) != len(profile.metrics) or (len(samples) and not profile.metrics):
        raise InvalidProfile("the samples do not have one weight for each metric")
    _check_range("stack numbers", samples.stack, len(profile.stacks))
    _check_range("label numbers", samples.labels, len(profile.labels))
    _check_range("sample counts", samples.count, MAX_NUMBER)
    _check_column("sample times", samples.time_ns, "?")
    for weights in samples.weights:
        _check_range("weights", weights, MAX_NUMBER)


def _check_recording(recording: Recording) -> None:
    texts = [recording.host, recording.started, recording.target, recording.profiler]
    texts += [recording.mode, recording.event, *recording.commands, *recording.details.values()]
    _check_types("recordings", [recording.estimated_metrics], {list})
    _check_types("recordings", texts + recording.estimated_metrics, {str})
    _check_rows("rounds", recording.rounds, "ii??")


def _check_rows(what: str, rows: Sequence[Sequence[Any]], layout: str) -> None:
    """`layout` has a letter for each field: string, integer, boolean, or ? for integer or null."""
    for index, letter in enumerate(layout):
        _check_column(what, list(map(itemgetter(index), rows)), letter)


def _check_column(what: str, column: list[Any], letter: str) -> None:
    _check_types(what, column, _TYPES[letter])
    if letter in "i?" and max(map(abs, filter(None, column)), default=0) >= MAX_NUMBER:
        raise InvalidProfile(f"its {what} hold a number that is too large")


def _check_types(what: str, values: Iterable[Any], allowed: set[type]) -> None:
    if not set(map(type, values)) <= allowed:
        raise InvalidProfile(f"its {what} hold a value of the wrong type")


def _check_range(what: str, values: list[int], end: int) -> None:
    _check_types(what, values, {int})
    if values and not 0 <= min(values) <= max(values) < end:
        raise InvalidProfile(f"one of its {what} is out of range")
