"""Adds profiles together. Weights of different metrics or units are never summed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from profremote.contract.findings import of_files
from profremote.contract.wording import worded
from profremote.errors import UsageError
from profremote.profile.comparison.kernel_time import (
    are_mixed,
    has_kernel_time,
    with_kernel_left_out,
)
from profremote.profile.functions import function_table, renumbered
from profremote.profile.model import Call, Profile, describe_metric
from profremote.profile.unnamed import (
    NOTABLE_SHARE,
    as_one,
    is_unnamed,
    modules_told_apart,
    without_clashes,
)
from profremote.text import listed

__all__ = ["describe_metric", "merge", "merge_alike"]


def merge(profiles: Iterable[Profile]) -> Profile:
    """A new profile, whose main metric is the first that all of them have."""
    parts = list(profiles)
    merged = Profile()
    _choose_metrics(merged, [part for part in parts if len(part.samples)] or parts[:1])
    several_hosts = len({one.host for part in parts for one in part.recordings}) > 1
    for part in parts:
        hosts = {recording.host for recording in part.recordings}
        host = hosts.pop() if len(hosts) == 1 else ""
        _add(merged, part, host)
        merged.verdict.findings += [
            finding._replace(host=finding.host or host) if several_hosts else finding
            for finding in part.verdict.findings
        ]
    merged.verdict.findings = list(dict.fromkeys(merged.verdict.findings))
    merged.disassembly = list({code[:2]: code for code in merged.disassembly}.values())
    return without_clashes(merged)


def merge_alike(profiles: Iterable[Profile]) -> Profile:
    """With kernel time and offsets only if all have them, or a total would be of unlike parts."""
    parts = list(profiles)
    merged = merge(parts)
    if told_apart := modules_told_apart(merged):
        doubtful = (one for one in parts if not told_apart <= modules_told_apart(one))
        merged = as_one(merged, {name for one in doubtful for name in _lumped_modules(one)})
    if not are_mixed(parts):
        return merged
    lacking = [part for part in parts if len(part.samples) and not has_kernel_time(part)]
    hosts = sorted({one.host for part in lacking for one in part.recordings} - {""})
    which = f" ({listed(hosts, 3)})" if hosts else ""
    return with_kernel_left_out(merged, of_files.KERNEL_LEFT_OUT(which=which))


def _lumped_modules(part: Profile) -> set[str]:
    """Those with notable unnamed code and no offsets, as in a run of release 0.1.0."""
    told_apart = modules_told_apart(part)
    rows = function_table(part)
    least = NOTABLE_SHARE * sum(row.self for row in rows)
    return {
        row.module
        for row in rows
        if row.module not in told_apart and is_unnamed(row.name, row.module) and row.self >= least
    }


def _choose_metrics(merged: Profile, parts: Sequence[Profile]) -> None:
    every = list(dict.fromkeys(metric for part in parts for metric in part.metrics))
    shared = [metric for metric in every if all(metric in part.metrics for part in parts)]
    if every and not shared:
        kinds = dict.fromkeys(describe_metric(part.metrics[0]) for part in parts)
        raise UsageError(
            f"These profiles measure different things, which do not add up: {', '.join(kinds)}.",
            worded(
                "Report them one at a time, or record them with the same {--event} and {--mode}."
            ),
            code="different_units",
        )
    # An estimate that only some hosts can make was never asked for, and is no loss.
    every = [
        metric
        for metric in every
        if metric in shared or not any(part.is_estimated(metric) for part in parts)
    ]
    for metric in shared + every:
        merged.add_metric(metric)
    merged.verdict.findings += [
        of_files.PARTIAL_METRIC(metric=describe_metric(metric))
        for metric in every
        if metric not in shared
    ]


def _add(merged: Profile, part: Profile, host: str) -> None:
    modules = [merged.modules.intern(module) for module in part.modules]
    frames = [
        merged.frames.intern(
            frame
            if (module := modules[frame.module]) == frame.module
            else frame._replace(module=module)
        )
        for frame in part.frames
    ]
    stacks = [merged.stacks.intern(renumbered(stack, frames)) for stack in part.stacks]
    labels = [merged.labels.intern(one._replace(host=one.host or host)) for one in part.labels]

    samples = merged.samples
    samples.stack += map(stacks.__getitem__, part.samples.stack)
    samples.labels += map(labels.__getitem__, part.samples.labels)
    samples.time_ns += part.samples.time_ns
    samples.count += part.samples.count
    columns = dict(zip(part.metrics, part.samples.weights))
    for metric, column in zip(merged.metrics, samples.weights):
        column += columns.get(metric) or [0] * len(part.samples)

    merged.recordings += part.recordings
    merged.estimated |= part.estimated
    merged.calls += [
        Call(None if caller is None else frames[caller], frames[callee], calls)
        for caller, callee, calls in part.calls
    ]
    merged.callee_weights += [one._replace(frame=frames[one.frame]) for one in part.callee_weights]
    for file, lines in part.sources.items():
        merged.sources.setdefault(file, {}).update(lines)
    merged.disassembly += [code._replace(module=modules[code.module]) for code in part.disassembly]
