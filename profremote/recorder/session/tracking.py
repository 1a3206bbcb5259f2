"""Finds the target for each round, and sets up the watch for processes that match later."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from profremote.contract.options import BY_TRAIT, Options
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.recorder.checks import changes
from profremote.recorder.journal import Journal
from profremote.recorder.profilers.base import Profiler
from profremote.recorder.session.awaiting import await_target
from profremote.recorder.session.control import Control
from profremote.recorder.session.user_commands import UserCommands
from profremote.recorder.target import targets
from profremote.recorder.target.accounting import Tracker
from profremote.recorder.target.arrivals import Feed
from profremote.recorder.target.criterion import Criterion, Workload
from profremote.recorder.target.newcomers import Newcomers
from profremote.recorder.workload.commands import Command
from profremote.system import procfs
from profremote.system.procfs import Process


class Tracking:
    def __init__(
        self, options: Options, profiler: Profiler, commands: UserCommands, journal: Journal
    ) -> None:
        self._options = options
        self._profiler = profiler
        self._commands = commands
        self._journal = journal
        self._open = contextlib.ExitStack()
        self._feed: Feed | None = None
        self._awaited: set[int] | None = None
        """The processes that came while no profiler was armed."""

    def can_arm_first(self) -> bool:
        """Whether nothing needs to be waited for before the profiler is armed."""
        options = self._options
        if not options.wait_for_target:
            return True
        self._profiler.check(options, ())
        at_once = options.starts_alone and not options.has_trigger
        return at_once and self._profiler.follows_newcomers and self._open_feed() is not None

    def await_unarmed(self, control: Control) -> bool:
        """Whether the target runs, and the run goes on."""
        target = self.watch()
        if not target.living:
            if not await_target(self._options, target, control):
                return False
            self._awaited = set() if self._options.has_trigger else set(target.members)
        return True

    def watch(self) -> Tracker:
        """For a wait in which no profiler is armed."""
        return self._track(None, followed=True)

    def find(self, work: Command | None) -> Tracker:
        """The round's target."""
        options = self._options
        followed = options.what in BY_TRAIT and self._profiler.follows_newcomers
        arms_first = self._feed is not None
        if followed:
            self._open_feed()
        target = self._track(work, followed=followed)
        if options.wait_for_target and not (target.living or arms_first):
            raise ProfremoteError(
                "The target came, and ended before the profiler was attached to it.",
                changes.fix_for_lateness(options)
                if options.workload_on == "target"
                else worded(
                    "Leave out {--workload-on}, so that the host need not wait for others."
                ),
                code="target_exited",
            )
        return target

    def note_armed(self, target: Tracker) -> None:
        if self._awaited and target.newcomers:
            target.refresh()
            came = [one for one in target.living if one.pid in self._awaited]
            target.newcomers.tally.late = max(came, key=lambda one: sum(one.cpu), default=None)

    def note_arrival(self, target: Tracker) -> None:
        assert target.newcomers
        tally = target.newcomers.tally
        self._name([tally.first.name] if tally.first else [one.name for one in target.living])

    def note_end(self, target: Tracker) -> None:
        if target.follows:
            self._journal.newcomers += target.follows.tally.count

    def close(self) -> None:
        self._open.close()
        self._awaited = None
        if self._feed:
            self._feed.close()
            self._feed = None

    def _open_feed(self) -> Feed | None:
        """Before the processes are listed, so that none can start in between."""
        self._feed = self._feed or self._profiler.open_feed()
        return self._feed

    def _track(self, work: Command | None, *, followed: bool) -> Tracker:
        options = self._options
        self._open.close()
        launched = self._commands.daemon or (work if options.launch else None)
        keeper = launched or (work if options.all else None)
        if keeper and keeper.pid:
            table = procfs.processes()
            kept = {keeper.keeper_pid} | procfs.descendants([keeper.keeper_pid], table)
            processes = [table[pid] for pid in sorted(kept)]
        else:
            processes = []
        if not launched:
            found = targets.find_processes(options)
            type(self._profiler).check(options, found)
            if found:
                self._name([process.name for process in found])
            processes += found
        ours = None
        if options.all:
            ours = frozenset(targets.own_pids(procfs.processes()) - {one.pid for one in processes})
        newcomers = self._newcomers(processes, work, followed) if options.what in BY_TRAIT else None
        keeper_pid = keeper.keeper_pid if keeper else 0
        return Tracker(processes, keeper=keeper_pid, everyone_but=ours, newcomers=newcomers)

    def _newcomers(
        self, found: Sequence[Process], work: Command | None, followed: bool
    ) -> Newcomers:
        workload = Workload(work.keeper_pid, work.pid, work.argv) if work else Workload()
        criterion = Criterion(self._options, found, workload)
        feed, self._feed = self._feed, None
        newcomers = Newcomers(criterion, (one.pid for one in found), feed, followed=followed)
        self._open.callback(newcomers.close)
        return newcomers

    def _name(self, names: Sequence[str]) -> None:
        if not self._journal.target:
            self._journal.target = targets.describe(self._options, names)
            self._journal.target_name = targets.main_name(self._options, names)
