"""One host's part in a run, in a thread of its own. `FleetRun` keeps the hosts in step."""

from __future__ import annotations

import functools
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, cast

from profremote.contract import messages
from profremote.contract.client.channel import Channel
from profremote.contract.client.recording import Recording
from profremote.contract.client.results import digest_of, pieces_of, remove_from_host
from profremote.contract.states import HostState, State
from profremote.contract.summary import FindingJson
from profremote.errors import ProfremoteError
from profremote.fleet.inventory.hosts import Access
from profremote.fleet.provisioning import provision
from profremote.fleet.provisioning.py_spy import wheel_for
from profremote.fleet.results.cost import Stopwatch
from profremote.fleet.results.outcome import HostOutcome
from profremote.fleet.results.run_folder import RunFolder
from profremote.fleet.run import readiness
from profremote.fleet.run.ending import save_result
from profremote.fleet.run.fetch_hint import with_fetch_hint
from profremote.fleet.run.plan import Plan
from profremote.fleet.transport.connect import connect
from profremote.profile.verdict import Finding

QUEUED, WAITING, WATCHING = "queued", "waiting", "watching"
"""For its turn, for the other hosts, and for its trigger."""
DONE, FAILED = "done", "failed"

# What the user is shown. Within the other states, the recorder names its own phases.
_PHASES = {
    State.CONNECTING: "connecting",
    State.CHECKING: "checking",
    State.NEEDS_INSTALL: "needs install",
    State.INSTALLING: "installing",
    State.READY: WAITING,
    State.DONE: DONE,
    State.FAILED: FAILED,
}
_REPORT_SECONDS = 1800.0
_RELEASE_SECONDS = 5.0


class RunDisplay(provision.Conversation, Protocol):
    def changed(self, run: HostRun) -> None:
        """The host entered another phase."""

    def output(self, host: str, text: str) -> None:
        """The workload's latest lines."""


@dataclass
class RunContext:
    """What the hosts of a run share."""

    access: Access
    folder: RunFolder
    display: RunDisplay
    news: threading.Event = field(default_factory=threading.Event)
    """Set whenever a host has come further."""
    stopping: threading.Event = field(default_factory=threading.Event)
    all_begun: threading.Event = field(default_factory=threading.Event)
    """Clear while hosts are being released."""
    arrived: Callable[[HostOutcome, Callable[[int], bytes]], None] = lambda *_: None
    """Is told when a host's files are in the run folder, and how to ask it for its digest."""

    def __post_init__(self) -> None:
        self.all_begun.set()
        # Apart, so that hosts which hang while connecting cannot hold up the others' results.
        self.connecting = threading.Semaphore(self.access.forks)
        self.fetching = threading.Semaphore(self.access.forks)


class HostRun:
    def __init__(self, plan: Plan, context: RunContext) -> None:
        self.plan, self.host, self.options = plan, plan.host, plan.options
        self.outcome = HostOutcome.planned(plan.host.name, plan.options)
        self.state = HostState(State.QUEUED)
        self.alone = plan.options.starts_alone
        """Whether it goes at its own pace, and keeps no other host waiting."""
        self.address = ""
        self.elapsed, self.samples = 0.0, 0
        self.turn_came_at = 0.0
        self.began_at: dict[int, float] = {}
        """By round."""
        self._context = context
        self._channel: Channel | None = None
        self._recording: Recording | None = None
        self._lacks_debuginfo = self._lacks_py_spy = False
        self._watch = Stopwatch(QUEUED)
        self.outcome.seconds = self._watch.seconds
        self._fell_behind: ProfremoteError | None = None
        self._dismissed = threading.Event()
        self._changing = threading.RLock()

    @property
    def phase(self) -> str:
        return self._watch.phase

    @property
    def recording(self) -> Recording:
        """From PREPARING on."""
        assert self._recording
        return self._recording

    @property
    def awaits_debuginfo(self) -> bool:
        return self.state.now is State.RECORDED and self._lacks_debuginfo

    def start(self, work: Callable[[], None]) -> None:
        try:
            threading.Thread(target=self._guarded, args=[work], daemon=True).start()
        except RuntimeError:
            message = "This machine allows no more threads."
            self._end(ProfremoteError(message, "Add --serial, or raise the limit.", code="threads"))
            self._hang_up()

    def prepare(self, *, check: bool) -> None:
        """Connects and, with `check`, has the host say whether it is ready."""
        found = readiness.Readiness()
        with self._context.connecting:
            self.turn_came_at = time.monotonic()
            if not self._channel and self.enter(State.CONNECTING):
                try:
                    self._channel = channel = connect(self.host, self._context.access)
                    self.address, self.outcome.transport = channel.address, channel.transport
                except ProfremoteError as error:
                    found = readiness.Readiness.of_failure(error)
        if self._channel and check and self.enter(State.CHECKING):
            found = readiness.inspect(self._channel, self.options, symbols=False)
        self._heed(found)

    def record(self, addresses: Mapping[str, str]) -> None:
        assert self._channel
        order = self.plan.order(self._context.folder.run_id, addresses)
        self._show("preparing")
        self._recording = Recording(self._channel, order, self.state)
        if self._context.stopping.is_set():
            self.recording.stop()
        try:
            for message in self.recording.follow(self.options.max_duration + _REPORT_SECONDS):
                self._note(message)
        except ProfremoteError as error:
            if not (found := self._problem_behind(error)):
                raise
            self._heed(found)
        else:
            self._fetch(self._channel, self.recording.result)

    def give_up(self, error: ProfremoteError) -> None:
        """From another thread. The host keeps nothing."""
        if self._end(error):
            threading.Thread(target=self._hang_up, kwargs={"abort": True}, daemon=True).start()

    def leave_behind(self, error: ProfremoteError) -> None:
        """From another thread. The rounds that the host has done are still reported."""
        if self.state.round > 1:
            self.alone, self._fell_behind = True, error
            threading.Thread(target=self.recording.stop, daemon=True).start()
        else:
            self.give_up(error)

    def report(self, findings: Iterable[Finding] = ()) -> None:
        self.recording.report(cast("FindingJson", finding._asdict()) for finding in findings)

    def wait_until_dismissed(self, seconds: float) -> None:
        self._dismissed.wait(max(0, seconds))

    def enter(self, state: State) -> bool:
        """For the states outside the recording. False once the host has ended."""
        with self._changing:
            if entered := self.state.enter(state):
                self._show(_PHASES[state])
        return entered

    def _show(self, phase: str) -> None:
        with self._changing:
            if phase != self.phase and self.phase not in (DONE, FAILED):
                self._watch.enter(phase)
                self._context.display.changed(self)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except ProfremoteError as error:
            if self.state.has_been(State.RECORDING):
                access, folder = self._context.access, self._context.folder
                error = with_fetch_hint(error, self.plan, access, folder.path)
            self._end(error)
        except Exception as error:  # One host's mishap must not cost the others their results.
            message = f"profremote failed on this host: {error!r}."
            self._end(ProfremoteError(message, "Please report this.", code="internal"))
        self._context.news.set()
        if self.state.is_final:
            self._hang_up()

    def _heed(self, found: readiness.Readiness) -> None:
        may_install = self.options.provision == "auto" and not self.state.has_been(State.INSTALLING)
        if found.problems and not (found.installable and may_install):
            raise found.problems[0]
        self.enter(State.NEEDS_INSTALL if found.problems else State.READY)

    def _problem_behind(self, error: ProfremoteError) -> readiness.Readiness | None:
        """A lone host is not checked beforehand, which saves a ready one the time."""
        state = self.state
        unchecked = not (state.has_been(State.CHECKING) or state.has_been(State.ARMED))
        if self._channel and self._channel.is_open and unchecked and not state.is_final:
            # Without py-spy it needs perf.
            options = (
                replace(self.options, provision="never") if self._lacks_py_spy else self.options
            )
            found = readiness.inspect(self._channel, options, symbols=False)
            if any(problem.code == error.code for problem in found.problems):
                return found
        return None

    def _note(self, message: messages.Message | None) -> None:
        context = self._context
        match message:
            case None if self.phase not in (WAITING, WATCHING) and not self.awaits_debuginfo:
                # A recorder that answers pings and nothing else must not hold the run for ever.
                raise ProfremoteError("The recorder made no more progress.", code="stalled")
            case messages.Progress(elapsed, samples):
                self.elapsed, self.samples = elapsed, samples
                return
            case messages.Output(text):
                context.display.output(self.host.name, text)
                return
            case messages.Phase(name):
                self._show(_shown_phase(name))
            case messages.NeedsPySpy(machine):
                self._send_py_spy(machine)
            case messages.Armed():
                self._show(WAITING)
                if self.alone and not self._fell_behind and not context.stopping.is_set():
                    self.recording.go()
            case messages.Begun():
                self.began_at[self.state.round], self.elapsed = time.monotonic(), 0.0
                self._show("recording")
                context.news.set()
                # Or a thousand threads that follow their hosts would starve the one that releases.
                context.all_begun.wait(_RELEASE_SECONDS)
            case messages.Recorded():
                if context.stopping.is_set() or not provision.may_find_more(self.options, message):
                    self.report()
                else:
                    self._lacks_debuginfo = True
                    self._show("symbols")
        context.news.set()

    def _send_py_spy(self, machine: str) -> None:
        assert self._channel
        answer = messages.PySpyWheel()
        if self.options.provision == "auto" and (answer := wheel_for(machine)).payload:
            self._context.display.say(f"Sending py-spy to {self.host.name}.")
        self._lacks_py_spy = not answer.payload
        self._channel.send(answer)

    def _fetch(self, channel: Channel, result: messages.Result) -> None:
        pieces = pieces_of(result, channel, self.options.work_dir)
        with self._context.fetching:
            self._show("fetching")
            save_result(result, pieces, self.options, self.outcome, self._context.folder)
        ask = functools.partial(digest_of, result, channel, self.options.work_dir)
        self._context.arrived(self.outcome, ask)
        remove_from_host(result, channel, self.options.work_dir)
        self._end(self._fell_behind)

    def _end(self, error: ProfremoteError | None) -> bool:
        with self._changing:
            if self.state.is_final:
                return False
            self.outcome.error = error
            self.enter(State.DONE if self.outcome.summary else State.FAILED)
        self._context.news.set()
        return True

    def _hang_up(self, *, abort: bool = False) -> None:
        if self._channel:
            if abort:
                self._channel.send(messages.Abort())
            self._channel.close()
        self._dismissed.set()


def _shown_phase(name: str) -> str:
    if name == WAITING:
        return WATCHING
    is_plain = re.fullmatch("[a-z ]{1,13}", name) and name not in (QUEUED, DONE, FAILED)
    return name if is_plain else "working"
