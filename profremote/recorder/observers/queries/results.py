"""Puts what the pollers saw into the profile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from profremote.contract.findings import Finding, of_queries, of_samples
from profremote.contract.modes import MODES
from profremote.profile.filters import without_idle
from profremote.profile.model import Profile
from profremote.profile.observed.queries import PAUSE, Server
from profremote.recorder.observers.queries.estimates import Estimator
from profremote.recorder.observers.queries.labelling import label
from profremote.recorder.observers.queries.poller import Poller
from profremote.recorder.observers.queries.roles import POSTGRES_NAMES
from profremote.recorder.profilers.base import Window
from profremote.text import plural
from profremote.units import NS_PER_SECOND

_SLOW_SECONDS, _ENOUGH_POLLS = 1.0, 10
"""A usual run of two seconds has as many. From there on the margins say enough."""
_IDLE_NS = NS_PER_SECOND // 10


def add_results(profile: Profile, windows: Sequence[Window], pollers: Sequence[Poller]) -> None:
    elapsed_ns = sum(end - start for start, end in windows) or 1
    for poller in pollers:
        profile.verdict.findings += _findings(poller, elapsed_ns)
        label(profile, poller.tally, windows[0].start_ns)
    servers = [_server(profile, windows, poller) for poller in pollers if poller.tally.polls]
    if not servers:
        return
    if any(map(_has_waits, servers)):  # Then the target was not idle, and the run has an answer.
        stuck = of_queries.ONLY_WAITED(server=servers[0]["product"])
        found = profile.verdict.findings
        found[:] = [stuck if _tells_of_idling(profile, one) else one for one in found]
    names = (metric.name for metric in profile.metrics)
    totals = dict(zip(names, map(sum, without_idle(profile).samples.weights)))
    recording = profile.recordings[0]
    recording.observed["queries"] = {"servers": servers, "totals": totals}
    recording.details["Sessions"] = "; ".join(
        f"{one['product']} {one['version']}, {plural(one['polls'], 'poll')}" for one in servers
    )


def _has_waits(server: Server) -> bool:
    waited_ns = sum(one["asleep_ns"] - one["waits"].get(PAUSE, 0) for one in server["statements"])
    return 2 * waited_ns >= server["polled_ns"]


def _tells_of_idling(profile: Profile, finding: Finding) -> bool:
    """Not of a profiler that missed the target's work."""
    recording = profile.recordings[0]
    cpu_ns = sum((one.user_ns or 0) + (one.system_ns or 0) for one in recording.rounds)
    is_idle = cpu_ns < _IDLE_NS and not MODES[recording.mode].times_waits
    return is_idle and finding.is_a(of_samples.NO_SAMPLES)


def _server(profile: Profile, windows: Sequence[Window], poller: Poller) -> Server:
    tally = poller.tally
    pids = {poller.instance.pid}
    if poller.instance.forks:
        pids |= {one.pid for one in profile.labels if one.process.startswith(POSTGRES_NAMES)}
    estimator = Estimator(profile, tally, windows, pids)
    after_ns = 0 if poller.problem else sum(_after_last_poll(poller, one) for one in windows)
    statements = {text: seen.stored(text) for text, seen in tally.statements.items()}
    for index, metric in enumerate(profile.metrics):
        for text, estimate in estimator.of(index, 1 + after_ns / (tally.polled_ns or 1)).items():
            statements[text]["estimates"][metric.name] = estimate
    return {
        "product": poller.dialect.product,
        "version": poller.dialect.version,
        "polls": tally.polls,
        "polled_ns": tally.polled_ns,
        "active_ns": tally.active_ns,
        "statements": sorted(statements.values(), key=lambda one: -one["active_ns"]),
        "locks": poller.locks.stored(),
    }


def _after_last_poll(poller: Poller, window: Window) -> int:
    polled = poller.tally.polled
    at = polled.last_begun(window.end_ns)
    last_ns = polled.ends[at] if at >= 0 else 0
    return max(0, window.end_ns - last_ns) if last_ns > window.start_ns else 0


def _findings(poller: Poller, elapsed_ns: int) -> Iterator[Finding]:
    tally, server = poller.tally, poller.instance.name
    if poller.problem and not tally.polls:
        yield of_queries.QUERIES_UNAVAILABLE(server=server, **poller.problem._asdict())
    elif poller.problem:
        share = min(1, tally.polled_ns / elapsed_ns)
        yield of_queries.QUERIES_INTERRUPTED(server=server, share=share, cause=poller.problem.cause)
    elif 0 < tally.polls < _ENOUGH_POLLS:
        seconds = tally.polled_ns / tally.polls / NS_PER_SECOND
        if seconds > _SLOW_SECONDS:
            yield of_queries.QUERIES_SLOW(server=server, seconds=seconds)
