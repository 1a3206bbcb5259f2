"""Says what gprof did not see."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from profremote.contract.findings import Finding, of_profilers
from profremote.recorder.checks.advice import is_root
from profremote.recorder.checks.cpu_time import format_ns
from profremote.recorder.profilers.gprof.matching import Harvest
from profremote.recorder.profilers.gprof.watch import Life
from profremote.system.procfs import CpuTime
from profremote.text import listed, plural
from profremote.units import NS_PER_SECOND

_NOTED, _DEGRADES, _RUINS = 0.05, 0.2, 0.9
_NOISE_NS = NS_PER_SECOND // 10


def explain(harvest: Harvest, used: CpuTime | None) -> Iterator[Finding]:
    """`used` is the time of all launched processes; it is not known after a killed recorder."""
    sampled = sum(output.sampled_ns for output in harvest.outputs)
    whole = max(used.user_ns if used else 0, sampled, 1)
    forks = [one.life for one in harvest.outputs if one.life.forked]
    forks += [life for life in harvest.silent if life.forked]
    lost = [life for life in harvest.silent if not life.forked]
    yield from _not_instrumented(harvest, whole)
    yield from _no_data(lost)
    yield from _forked(forks, whole)
    yield from _unmatched(harvest)
    if used and harvest.outputs:
        unread = (life for _, life, _ in harvest.unmatched)
        explained = _time([*harvest.plain, *forks, *lost, *unread])
        yield from _unseen(harvest, whole - sampled - explained, whole)
        if sampled > 1.25 * sum(used) + _NOISE_NS:
            yield of_profilers.REPEATED_BY_FORKS(
                sampled=format_ns(sampled), used=format_ns(sum(used))
            )
    if threaded := [one.life for one in harvest.outputs if one.life.threaded]:
        yield of_profilers.THREADS(programs=_names(threaded))


def _time(lives: Iterable[Life]) -> int:
    return sum(sum(life.user_ns.values()) for life in lives)


def _names(lives: Iterable[Life]) -> str:
    busiest_first = sorted(lives, key=lambda life: -_time([life]))
    return listed(os.path.basename(life.executable) for life in busiest_first)


def _not_instrumented(harvest: Harvest, whole: int) -> Iterator[Finding]:
    spent = _time(harvest.plain)
    if not (harvest.outputs or harvest.silent or harvest.unmatched):
        names = f" ({_names(harvest.plain)})" if harvest.plain else ""
        yield of_profilers.NOTHING_INSTRUMENTED(names=names)
    elif spent >= max(_NOTED * whole, _NOISE_NS):
        yield of_profilers.NOT_INSTRUMENTED(
            share=min(spent / whole, 1),
            time=format_ns(spent),
            programs=_names(life for life in harvest.plain if _time([life])),
            worse=spent >= _DEGRADES * whole,
        )


def _no_data(lost: list[Life]) -> Iterator[Finding]:
    if lost:
        names = listed(f"{os.path.basename(life.executable)} (pid {life.pid})" for life in lost)
        spent = f", with {format_ns(_time(lost))} of user time" if _time(lost) else ""
        yield of_profilers.NO_GMON_DATA(
            processes=plural(len(lost), "process", "processes"), spent=spent, names=names
        )


def _forked(forks: list[Life], whole: int) -> Iterator[Finding]:
    if forks:
        spent = _time(forks)
        yield of_profilers.FORKED_WITHOUT_EXEC(
            processes=plural(len(forks), "process", "processes"),
            programs=_names(forks),
            time=format_ns(spent),
            worse=spent >= _NOTED * whole,
        )


def _unmatched(harvest: Harvest) -> Iterator[Finding]:
    if harvest.unmatched:
        reasons = listed((f"{path.name} ({why})" for path, _, why in harvest.unmatched), 3)
        kind = of_profilers.UNMATCHED_AS_ROOT if is_root() else of_profilers.UNMATCHED_GMON_DATA
        yield kind(files=plural(len(harvest.unmatched), "data file"), reasons=reasons)


def _unseen(harvest: Harvest, gap: int, whole: int) -> Iterator[Finding]:
    libraries: Counter[str] = Counter()
    for life in (one.life for one in harvest.outputs if not one.life.forked):
        for path, spent in life.user_ns.items():
            if path and path != life.executable:
                libraries[os.path.basename(path)] += spent
    measured = min(sum(libraries.values()), whole)
    if measured >= _NOTED * whole:
        shares = [(name, min(ns / whole, 1)) for name, ns in libraries.most_common(3)]
        yield of_profilers.SHARED_LIBRARY_TIME(
            libraries=", ".join(f"{name} {share:.0%}" for name, share in shares if share >= 0.01),
            share=measured / whole,
            time=format_ns(measured),
            worse=_gravity(measured / whole),
        )
    if (rest := gap - measured) >= 2 * _NOTED * whole + _NOISE_NS:
        where = "shared libraries, which gprof does not see, or in " * (not libraries)
        yield of_profilers.UNSEEN_TIME(
            share=rest / whole, time=format_ns(rest), where=where, worse=_gravity(rest / whole)
        )


def _gravity(missing: float) -> int:
    return (missing >= _DEGRADES) + (missing >= _RUINS)
