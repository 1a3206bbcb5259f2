"""Runs py-spy on each Python of a target, and on those that join it.

Its own `--subprocesses` would also take children that are no part of the target, and never tries
again on one that was not a Python yet.
"""

from __future__ import annotations

import json
import signal
import subprocess
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from profremote.contract.options import Options
from profremote.profile.atomic import save_for_rescue
from profremote.recorder.profilers.helpers import tool_environment
from profremote.recorder.profilers.perf.sampling.process import hurry
from profremote.recorder.profilers.py_spy import budget, output, tool
from profremote.recorder.profilers.py_spy.choice import needs_py_spy
from profremote.recorder.profilers.py_spy.threads import Account, Accountant, Thread, cpu_ns_of
from profremote.recorder.target.accounting import Tracker
from profremote.system import children, procfs
from profremote.system.limits import OWN_NAME
from profremote.system.procfs import Process
from profremote.units import NS_PER_SECOND

MOST_PROCESSES = 64
COMMAND = ("record", "--nonblocking", "--type-check", "--full-filenames", "--format=speedscope")
VIEW_FLAGS = {output.GIL: ("--gil",), output.ACTIVE: (), output.ALL: ("--idle",)}
_ATTACH_SECONDS, _WRITE_SECONDS = 10, 20
_MOST_TRIES = 3
_LOOKS_A_SECOND = 100
_YOUNG_SECONDS = 1


class Watch(NamedTuple):
    """One process in one round, as it is read afterwards."""

    round: int
    rate: int
    account: Account
    views: dict[str, output.View]

    @property
    def failure(self) -> str:
        return next((view.failure for view in self.views.values() if view.failure), "")


@dataclass
class _Spy:
    stem: str
    rate: int
    accountant: Accountant
    programs: dict[Path, subprocess.Popen[bytes]]
    """By the prefix of their files."""
    is_young: bool
    when_ready: tuple[float, int] | None = None
    """The time, and the CPU time that attaching had taken."""

    @property
    def has_ended(self) -> bool:
        return any(program.poll() is not None for program in self.programs.values())

    @property
    def is_ready(self) -> bool:
        return all(output.READY in output.messages(prefix) for prefix in self.programs)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.when_ready[0] if self.when_ready else 0

    def cpus_used(self) -> float:
        assert self.when_ready
        return (self._cpu_ns() - self.when_ready[1]) / NS_PER_SECOND / self.seconds

    def _cpu_ns(self) -> int:
        return sum(cpu_ns_of(program.pid) for program in self.programs.values())

    def hurry(self) -> None:
        """A py-spy that is kept waiting makes up for it with a burst of equal samples."""
        if not self.when_ready and self.is_ready:  # It has its threads by then.
            self.when_ready = time.monotonic(), self._cpu_ns()
            for program in self.programs.values():
                for task in procfs.threads(program.pid):
                    hurry(task)


def views_of(options: Options) -> list[str]:
    return [output.GIL, output.ACTIVE] + [output.ALL] * options.measuring.times_waits


def _age(process: Process) -> float:
    return time.time() - procfs.birth_time(process)


class Spies:
    def __init__(self, options: Options, folder: Path) -> None:
        self.folder = folder
        self.samples = 0
        """About how many were taken."""
        self._options = options
        self._program: Path | None = None
        self._target: Tracker | None = None
        self._round = -1
        self._count = 0
        self._running: dict[tuple[int, int], _Spy] = {}
        self._wanted: dict[tuple[int, int, str], bool] = {}
        self._tries: Counter[tuple[int, int]] = Counter()
        self._looked = 0.0
        self._attached = False
        self._slowed_by = 1.0
        self._began = 0.0
        self._prompt_left = 0

    def arm(self) -> None:
        self._program = self._program or tool.find()
        self.folder.mkdir(exist_ok=True)

    def start(self, target: Tracker) -> None:
        self._target, self._round = target, self._round + 1
        self._tries.clear()
        self._began, self._prompt_left = time.monotonic(), MOST_PROCESSES
        self._attach()
        self._prompt_left = budget.PROMPT_NEWCOMERS
        deadline = time.monotonic() + _ATTACH_SECONDS
        # One that has just begun may be far from ready, and its first moments must not wait.
        for spy in (one for one in self._running.values() if not one.is_young):
            while not (spy.is_ready or spy.has_ended) and time.monotonic() < deadline:
                time.sleep(0.005)
        self.count_from_now()

    def count_from_now(self) -> None:
        for spy in self._running.values():
            spy.hurry()
            spy.accountant.begin()
        self._looked = time.monotonic()

    def poll(self) -> None:
        if not self._target:
            return
        threads = sum(len(spy.accountant.account.threads) for spy in self._running.values())
        if is_due := time.monotonic() - self._looked >= threads / _LOOKS_A_SECOND:
            self._looked = time.monotonic()
        for key, spy in list(self._running.items()):
            spy.hurry()
            curve = spy.accountant.account.curve
            if spy.has_ended or (is_due and not spy.accountant.look()):
                self._interrupt(spy)
                self._finish(self._running.pop(key))
            elif is_due:
                self.samples += (curve[-1][1] - curve[-2][1]) * spy.rate // NS_PER_SECOND
        self._keep_to_budget()
        self._attach()

    @property
    def has_given_up(self) -> bool:
        """On every Python that the target has had."""
        tries = self._tries.values()
        return bool(tries) and not (self._running or self._attached) and min(tries) >= _MOST_TRIES

    def interrupt(self) -> None:
        self._target = None
        for spy in self._running.values():
            self._interrupt(spy)

    def finish(self) -> None:
        """After `interrupt`."""
        while self._running:
            self._finish(self._running.popitem()[1])

    def watches(self) -> list[Watch]:
        """Without the tries that failed, of a process that was watched after all."""
        found = []
        for path in sorted(self.folder.glob("*.watch"), key=lambda path: int(path.stem)):
            round, rate, fields = json.loads(path.read_bytes())
            account = Account(**{**fields, "threads": [Thread(**one) for one in fields["threads"]]})
            prefixes = {view: self._prefix(path.stem, view) for view in views_of(self._options)}
            views = {view: output.read_view(prefix) for view, prefix in prefixes.items()}
            found.append(Watch(round, rate, account, views))
        served = {(one.round, one.account.pid) for one in found if not one.failure}
        return [
            one for one in found if not one.failure or (one.round, one.account.pid) not in served
        ]

    def _keep_to_budget(self) -> None:
        """A sample's cost goes by the stacks' depth. A new rate takes a new py-spy."""
        judged = [spy for spy in self._running.values() if spy.seconds >= budget.JUDGED_SECONDS]
        if self._options.frequency or not any(spy.rate > budget.SLOWEST_RATE for spy in judged):
            return
        if sum(spy.rate * spy.seconds for spy in judged) < budget.JUDGED_SAMPLES:
            return
        excess = budget.slowdown(
            sum(spy.cpus_used() for spy in judged),
            procfs.cpu_count(),
            sum(len(spy.programs) for spy in self._running.values()),
            budget.seconds_left(self._options, self._round, time.monotonic() - self._began),
        )
        if excess > 1:
            self._slowed_by *= excess
            self._prompt_left += len(self._running)
            old, self._running = self._running.values(), {}
            for spy in old:
                self._interrupt(spy)
            self._tries.clear()
            try:
                self._attach()  # Before the old ones write, so that hardly any time goes uncounted.
            finally:
                for spy in old:
                    self._finish(spy)

    def _attach(self) -> None:
        assert self._target
        pythons = list(filter(self._is_wanted, self._target.living)) if self._program else []
        pythons.sort(key=lambda process: -sum(process.cpu))
        threads = sum(process.threads for process in pythons[:MOST_PROCESSES])
        for process in pythons:
            key = process.pid, process.born
            is_due = key not in self._running and self._tries[key] < _MOST_TRIES
            if is_due and len(self._running) < MOST_PROCESSES and self._may_attach(process):
                self._tries[key] += 1
                count = min(len(pythons), MOST_PROCESSES)
                rate = budget.rate_for(self._options, count, threads or 1, self._slowed_by)
                try:
                    self._spawn(process, rate)
                except OSError:  # No process or no disk to spare. The CPU check will tell.
                    self._interrupt(self._running[key])
                    self._finish(self._running.pop(key))

    def _may_attach(self, process: Process) -> bool:
        if _age(process) >= budget.SETTLED_SECONDS:
            return True
        self._prompt_left, left = max(self._prompt_left - 1, 0), self._prompt_left
        return left > 0

    def _is_wanted(self, process: Process) -> bool:
        key = process.pid, process.born, process.name  # An exec changes the name.
        if key not in self._wanted:
            self._wanted[key] = process.name != OWN_NAME and needs_py_spy(self._options, process)
        return self._wanted[key]

    def _spawn(self, process: Process, rate: int) -> None:
        self._count += 1
        is_young = _age(process) < _YOUNG_SECONDS
        spy = _Spy(str(self._count), rate, Accountant(process), {}, is_young)
        self._running[process.pid, process.born] = spy
        for view in views_of(self._options):
            prefix = self._prefix(spy.stem, view)
            words = [f"--pid={process.pid}", f"--rate={rate}", f"--output={prefix}.json"]
            with prefix.with_suffix(".log").open("wb") as log:
                spy.programs[prefix] = children.spawn(
                    [str(self._program), *COMMAND, *VIEW_FLAGS[view], *words],
                    stdout=log,
                    stderr=log,
                    env=tool_environment(),
                    cwd=self.folder,
                )

    def _prefix(self, stem: str, view: str) -> Path:
        return self.folder / f"{stem}-{view}"

    def _interrupt(self, spy: _Spy) -> None:
        spy.accountant.look()
        for program in spy.programs.values():
            program.send_signal(signal.SIGINT)

    def _finish(self, spy: _Spy) -> None:
        deadline = time.monotonic() + _WRITE_SECONDS
        for program in spy.programs.values():
            try:
                program.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                program.kill()
                program.wait()
        self._attached |= spy.is_ready
        spy.accountant.identify(set().union(*map(output.thread_addresses, spy.programs)))
        watch = [self._round, spy.rate, asdict(spy.accountant.account)]
        save_for_rescue(self.folder / f"{spy.stem}.watch", watch)
