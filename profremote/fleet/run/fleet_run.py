"""Runs many hosts in step: prepared in parallel, released together, fetched as they finish."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Iterable, Sequence

from profremote.contract.client.channel import CLOSING_SECONDS
from profremote.contract.states import State
from profremote.errors import ProfremoteError
from profremote.fleet.pages.digests import FEWEST_THAT_SEND, Digests
from profremote.fleet.preload import import_meanwhile
from profremote.fleet.provisioning import provision
from profremote.fleet.results.cost import Stopwatch
from profremote.fleet.results.outcome import HostOutcome
from profremote.fleet.run.ending import credit_workload, page_writer
from profremote.fleet.run.host_run import HostRun, RunContext
from profremote.fleet.run.plan import Plan
from profremote.fleet.run.shared_workload import SharedWorkload
from profremote.units import format_duration

DEFAULT_STRAGGLER_SECONDS = 60.0
_GLANCE_SECONDS = 0.5
_PAUSE_PER_HOST = 0.00005
_Reached = Callable[[HostRun], object]


class FleetRun:
    def __init__(
        self,
        plans: Sequence[Plan],
        workload: Plan | None,
        at_once: int,
        context: RunContext,
        watch: Stopwatch,
        straggler_seconds: float | None = None,
    ) -> None:
        self._workload_plan, self._at_once, self._context = workload, at_once, context
        self._watch = watch
        self._patience = straggler_seconds or DEFAULT_STRAGGLER_SECONDS
        self._workload: SharedWorkload | None = None
        self.hosts = [HostRun(plan, self._context) for plan in plans]
        self.outcomes = [host.outcome for host in self.hosts]
        self.folder = context.folder
        self.digests = Digests(self.folder, len(plans)) if len(plans) > 1 else None
        context.arrived = self._digest
        self.start_spread: float | None = None
        """Seconds between the first and the last start, in the round where they lay widest."""

    @property
    def interrupted(self) -> bool:
        return self._context.stopping.is_set()

    def run(self) -> None:
        """One KeyboardInterrupt stops early and still reports; a second keeps nothing more."""
        try:
            try:
                self._run_waves(self._at_once, self._workload_plan)
            except KeyboardInterrupt:
                self._stop()
        except KeyboardInterrupt:
            self._give_up_all(ProfremoteError("Aborted; nothing was kept.", code="aborted"))
        finally:
            if self._workload:
                self._workload.close()
        if shared := self._workload:
            status = None if self.interrupted else shared.status
            for host in self.hosts:
                credit_workload(host.outcome, self._context.folder, status, shared.error)

    def wait_until_dismissed(self) -> None:
        deadline = time.monotonic() + CLOSING_SECONDS
        for host in self.hosts:
            host.wait_until_dismissed(deadline - time.monotonic())

    def _run_waves(self, at_once: int, workload: Plan | None) -> None:
        self._watch.enter("connect")
        try:
            self._workload = SharedWorkload(workload, self._context) if workload else None
        except ProfremoteError as error:
            self._give_up_all(error)
            return
        for first in range(0, len(self.hosts), at_once):
            wave = self.hosts[first : first + at_once]
            self._prepare(wave, check=len(wave) > 1 or wave[0].alone)
            self._record(wave)
            if unchecked := _in_state(wave, State.NEEDS_INSTALL):
                self._install(unchecked)
                self._record(unchecked)
            self._report(wave)

    def _prepare(self, hosts: list[HostRun], *, check: bool) -> None:
        self._watch.enter("connect")
        for host in hosts:
            host.start(functools.partial(host.prepare, check=check))
        prepared = (State.READY, State.NEEDS_INSTALL)
        self._gather(hosts, lambda host: host.state.now in prepared, patient=False)
        if needy := _in_state(hosts, State.NEEDS_INSTALL):
            self._install(needy)

    def _install(self, hosts: list[HostRun]) -> None:
        self._watch.enter("install")
        for host in hosts:
            host.enter(State.INSTALLING)
        needs = {host.host: host.options for host in hosts}
        try:
            failures = provision.install_profilers(
                needs, self._context.access, self._context.display
            )
        except ProfremoteError as error:
            failures = dict.fromkeys(needs, error)
        for host in hosts:
            if host.host in failures:
                host.give_up(failures[host.host])
        self._prepare(_living(hosts), check=True)

    def _record(self, wave: list[HostRun]) -> None:
        hosts = _living(wave)
        addresses = _addresses(hosts)
        for host in hosts:
            host.start(functools.partial(host.record, addresses))
        hosts = [host for host in hosts if not host.alone]
        for number in range(1, max((host.options.repeat for host in hosts), default=0) + 1):
            hosts = self._run_round(hosts, number)
        self._watch.enter("record")

    def _run_round(self, hosts: list[HostRun], number: int) -> list[HostRun]:
        """Returns the hosts that may have another round to do."""

        def gather(reached: _Reached, *, patient: bool) -> list[HostRun]:
            arrived = self._gather(
                hosts, lambda host: reached(host) or _has_no_more(host), patient=patient
            )
            return [host for host in arrived if not _has_no_more(host)]

        self._watch.enter("attach")
        hosts = released = gather(
            lambda one: one.state.has_reached(State.ARMED, number), patient=False
        )
        self._context.all_begun.clear()
        try:
            _tell(hosts, lambda host: host.recording.go())
            hosts = gather(lambda host: number in host.began_at, patient=False)
        finally:
            self._context.all_begun.set()
        self._watch.enter("record")
        if len(starts := [one.began_at[number] for one in released if number in one.began_at]) > 1:
            self.start_spread = max(self.start_spread or 0, max(starts) - min(starts))
        if self._workload and hosts:
            self._run_workload(self._workload, hosts)
        elif number == 1 and len(self.hosts) > 1:
            self._load_for_later()
        if all(host.options.repeat <= number for host in hosts):
            return []
        return gather(lambda host: host.state.round > number, patient=True)

    def _load_for_later(self) -> None:
        """While there is nothing to do, unless that would take CPU from a target."""
        if not self._profiles_this_machine():
            import_meanwhile(page_writer)

    def _digest(self, outcome: HostOutcome, ask_host: Callable[[int], bytes]) -> None:
        """Begins the host's part of the fleet page, unless that would take CPU from a target."""
        if self.digests and outcome.has_usable_samples and not self._profiles_this_machine():
            sent = ask_host(len(self.hosts)) if len(self.hosts) >= FEWEST_THAT_SEND else b""
            self.digests.begin(outcome.name, sent=sent)

    def _profiles_this_machine(self) -> bool:
        return any(outcome.transport == "local" for outcome in self.outcomes)

    def _run_workload(self, workload: SharedWorkload, hosts: list[HostRun]) -> None:
        workload.start(_addresses(hosts))
        recording = hosts
        while recording and not workload.idle.wait(0.25):
            recording = [host for host in _living(recording) if not _has_no_more(host)]
        if not recording:
            workload.stop()
            workload.idle.wait()
        _tell(hosts, lambda host: host.recording.end_round(workload_lost=bool(workload.error)))

    def _report(self, wave: list[HostRun]) -> None:
        """Hosts that need no debuginfo go straight on; the others share one playbook."""
        in_step = [host for host in wave if not host.alone]
        self._gather(in_step, lambda one: one.state.round > one.options.repeat or _has_no_more(one))
        self._watch.enter("report")
        self._gather(in_step, lambda host: host.awaits_debuginfo or host.state.now > State.RECORDED)
        while True:
            self._context.news.clear()
            if not (wave := _living(wave)):
                return
            if needy := [host for host in wave if host.awaits_debuginfo]:
                self._install_debuginfo(needy)
            else:
                self._context.news.wait(_GLANCE_SECONDS)

    def _install_debuginfo(self, hosts: list[HostRun]) -> None:
        self._watch.enter("debuginfo")
        needs = {host.host: (host.options, host.recording.modules) for host in hosts}
        findings = {}
        try:
            findings = provision.install_debuginfo(
                needs, self._context.access, self._context.display
            )
        except ProfremoteError as error:
            self._context.display.say(f"Debuginfo was not installed. {error.message}")
        for host in hosts:
            host.report(findings.get(host.host, ()))
        self._watch.enter("report")

    def _gather(
        self, hosts: list[HostRun], reached: _Reached, *, patient: bool = True
    ) -> list[HostRun]:
        """Waits until each host has `reached` a point or ended, and returns those still going.

        Unless `patient`, hosts that keep others waiting with no news from any are left behind.
        """
        pending, news_at, some_wait = hosts, time.monotonic(), False
        while True:
            self._context.news.clear()
            going = _living(pending)
            still = [host for host in going if not reached(host)]
            some_wait |= len(still) < len(going)
            now = time.monotonic()
            if len(still) < len(pending):
                pending, news_at = still, now
            if some_wait and not patient and now - news_at > self._patience:
                late = {
                    host
                    for host in pending
                    if host.state.now is not State.QUEUED
                    and now - host.turn_came_at > self._patience
                }
                for host in late:
                    host.leave_behind(self._straggling(host))
                hosts = [host for host in hosts if host not in late]
                pending = [host for host in pending if host not in late]
            if not pending:
                return _living(hosts)
            time.sleep(len(pending) * _PAUSE_PER_HOST)  # Or each host's news would cost a pass.
            self._context.news.wait(_GLANCE_SECONDS)

    def _straggling(self, host: HostRun) -> ProfremoteError:
        return ProfremoteError(
            f"Given up on: still {host.phase} {format_duration(self._patience)} after the others.",
            "Check the host's load, or raise --straggler-timeout.",
            code="straggler",
        )

    def _stop(self) -> None:
        self._context.stopping.set()
        self._context.display.say("Stopping early. Ctrl-C again aborts, and keeps nothing.")

        def stop(host: HostRun) -> None:
            if host.state.has_been(State.RECORDING):
                host.recording.stop()
                host.report()
            else:
                host.give_up(ProfremoteError("Stopped before recording.", code="interrupted"))

        _tell(self.hosts, stop)
        if self._workload:
            self._workload.stop()
            self._workload.idle.wait()
        self._watch.enter("report")
        self._gather(self.hosts, lambda host: False)

    def _give_up_all(self, error: ProfremoteError) -> None:
        for host in self.hosts:
            host.give_up(error)


def _living(hosts: Iterable[HostRun]) -> list[HostRun]:
    return [host for host in hosts if not host.state.is_final]


def _in_state(hosts: Iterable[HostRun], state: State) -> list[HostRun]:
    return [host for host in hosts if host.state.now is state]


def _has_no_more(host: HostRun) -> bool:
    """Rounds, that is."""
    return host.state.now >= State.RECORDED or host.state.now is State.NEEDS_INSTALL


def _addresses(hosts: Iterable[HostRun]) -> dict[str, str]:
    return {host.host.name: host.address for host in hosts}


def _tell(hosts: Sequence[HostRun], order: Callable[[HostRun], None]) -> None:
    """From another thread, which Ctrl-C cannot interrupt in the middle of a message."""

    def tell() -> None:
        for host in hosts:
            order(host)

    thread = threading.Thread(target=tell, daemon=True)
    thread.start()
    thread.join()
