"""Puts weighed stacks into a profile, and says how far they can be trusted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from profremote.contract import py_spy
from profremote.contract.findings import Finding, of_python
from profremote.contract.options import Options
from profremote.contract.profilers import PROFILERS
from profremote.profile.model import (
    CPU_TIME,
    JIT,
    WAITING_TIME,
    WALL_TIME,
    Frame,
    Labels,
    Metric,
    Module,
    Profile,
)
from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.helpers import pack
from profremote.recorder.profilers.py_spy.output import Stack, View
from profremote.recorder.profilers.py_spy.spies import COMMAND, VIEW_FLAGS, Watch, views_of
from profremote.recorder.profilers.py_spy.weighing import TORN, WITHOUT_GIL, Row, rows_of
from profremote.text import plural
from profremote.units import NS_PER_SECOND

RAW_DATA = PROFILERS["py-spy"].raw_data
_NOTED, _DEGRADES = 0.05, 0.2
_TORN_NOTED, _TORN_DEGRADES = 0.02, 0.05  # All of it may be one function's.
_BRIEF_NS = 2 * NS_PER_SECOND
_PREEMPTED_NOTED, _PREEMPTED_DEGRADES = 0.2, 0.5
_LEAST_JUDGED_NS = NS_PER_SECOND // 10


def rows_within(watch: Watch, windows: Sequence[Window]) -> list[Row]:
    """On a busy host, py-spy begins well before its round and ends well after it."""
    start_ns, end_ns = windows[watch.round]
    return [row for row in rows_of(watch) if start_ns <= row.time_ns < end_ns]


def add_rows(
    profile: Profile,
    watch: Watch,
    rows: Iterable[Row],
    windows: Sequence[Window],
    per_cpu_ns: Mapping[Metric, float],
) -> None:
    """`per_cpu_ns` has what a nanosecond of running weighs in metrics other than time."""

    @cache
    def number_of(stack: Stack) -> int:
        frames = (
            Frame(
                function,
                profile.modules.intern(Module(file, kind=JIT)),
                file=file if line else "",
                line=line,
            )
            for function, file, line in stack
        )
        return profile.stacks.intern(tuple(map(profile.frames.intern, frames)))

    running = {**per_cpu_ns, WALL_TIME: 1, CPU_TIME: 1, WAITING_TIME: 0}
    waiting = {WALL_TIME: 1, WAITING_TIME: 1}
    process = Labels(process=watch.account.name, pid=watch.account.pid, round=watch.round)
    for row in sorted(rows, key=lambda row: row.time_ns):
        factors = waiting if row.state else running
        weights = [round(row.ns * factors.get(metric, 0)) for metric in profile.metrics]
        if weights[0]:
            labels = process._replace(
                thread=row.thread, tid=row.tid, state=row.state, idle=row.idle
            )
            time_ns = row.time_ns - windows[0].start_ns
            profile.add_sample(
                number_of(row.stack), profile.labels.intern(labels), weights, time_ns
            )


def commands(options: Options) -> list[str]:
    return [" ".join((py_spy.NAME, *COMMAND, *VIEW_FLAGS[view])) for view in views_of(options)]


def describe_sampling(watches: Sequence[Watch]) -> str:
    rates = sorted({watch.rate for watch in watches}) or [0]
    rate = f"{rates[0]}" + f" to {rates[-1]}" * (len(rates) > 1)
    count = plural(len({watch.account.pid for watch in watches}), "process", "processes")
    return f"{rate} Hz in {count}, without pausing; weighed by each thread's CPU time"


def share_of(stack: Stack, rows: Iterable[Row]) -> float:
    running = [row for row in rows if not row.state]
    unplaced = sum(row.ns for row in running if row.stack == stack)
    return unplaced / (sum(row.ns for row in running) or 1)


def findings(watches: Sequence[Watch], rows: Sequence[Row], options: Options) -> Iterator[Finding]:
    if (share := share_of(WITHOUT_GIL, rows)) >= _NOTED:
        yield of_python.WITHOUT_GIL(
            share=share, frame=WITHOUT_GIL[0].function, worse=share >= _DEGRADES
        )
    threads = [thread for watch in watches for thread in watch.account.threads]
    at_work_ns = sum(one.running_ns + one.preempted_ns for one in threads)
    share = sum(one.preempted_ns for one in threads if one.works_in_bursts) / (at_work_ns or 1)
    if share >= _PREEMPTED_NOTED and at_work_ns >= _LEAST_JUDGED_NS and options.mode == "cpu":
        yield of_python.PREEMPTED(share=share, worse=share >= _PREEMPTED_DEGRADES)
    if (share := share_of(TORN, rows)) >= _TORN_NOTED:
        yield of_python.TORN_READS(
            share=share, frame=TORN[0].function, worse=share >= _TORN_DEGRADES
        )
    paces = [_pace(watch, view) for watch in watches for view in watch.views.values()]
    if (share := max((lag for lag, _ in paces), default=0)) >= _NOTED:
        rate = max(int(min(kept for _, kept in paces) / 2), 1)
        yield of_python.FELL_BEHIND(share=share, rate=rate, worse=share >= _DEGRADES)


def _pace(watch: Watch, view: View) -> tuple[float, float]:
    """The share of the time by which it fell behind, and the rate that it kept."""
    seconds = (watch.account.span[1] - watch.account.span[0] or 1) / NS_PER_SECOND
    lag = min(view.lag_seconds / seconds, 1)
    kept = watch.rate * (1 - lag)  # At best: it last told of its lag some time before the end.
    at_work_ns = sum(one.running_ns + one.preempted_ns for one in watch.account.threads)
    if lag and (reads := sum(map(len, view.stacks.values())) + view.errors) and at_work_ns:
        kept = min(kept or watch.rate, reads / min(at_work_ns / NS_PER_SECOND, seconds))
    return lag, kept


def failure(watches: Iterable[Watch]) -> str:
    """Why py-spy has nothing of a process that did run, and did not just end too soon."""
    for watch in watches:
        curve = watch.account.curve
        if watch.account.exited and curve[-1][0] - curve[0][0] < _BRIEF_NS:
            continue
        if watch.failure and curve[-1][1] - curve[0][1] >= _LEAST_JUDGED_NS:
            return f"py-spy could not read {watch.account.name} ({watch.failure})"
    return ""


def keep_raw(folder: Path, results: Path) -> None:
    if files := {path.name: path for path in folder.glob("*-*.json")}:
        pack(results / RAW_DATA, files)
