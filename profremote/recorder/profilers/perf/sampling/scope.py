"""Decides where perf's events sit: on whole CPUs, on the target's cgroup, or on its threads."""

from __future__ import annotations

import os
import resource
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from profremote.contract.options import Options
from profremote.recorder.profilers.perf.events import Event
from profremote.system import naps, procfs
from profremote.system.procfs import Process

PROCESS, CPU, CGROUP = "process", "cpu", "cgroup"
SMALL_HOST_CPUS = 8
MOST_IDS = 8000
"""Threads times CPUs. In a pipe, perf puts all of an event's ids in one record of 64 KB."""
_MOST_PROCESSES = 4
_MOST_THREADS_FOR_CPUS = 64
_SPARE_DESCRIPTORS = 200


class Scope(NamedTuple):
    kind: str
    cgroup: str = ""
    pids: Sequence[int] = ()
    threads: Sequence[int] = ()
    """In place of `pids`, where those have too many."""

    def arguments(self) -> list[str]:
        if self.kind != PROCESS:
            return ["-a", "--no-inherit", *(("-G", self.cgroup) if self.cgroup else ())]
        return ["-t" if self.threads else "-p", ",".join(map(str, self.threads or self.pids))]

    def surviving(self) -> Scope:
        """perf gives up when a process or thread that it is given has ended."""

        def lives(number: int) -> bool:
            return bool((found := procfs.process(number)) and not found.zombie)

        return self._replace(
            pids=tuple(filter(lives, self.pids)), threads=tuple(filter(lives, self.threads))
        )

    def has_lost(self, pid: int) -> bool:
        """Whether the process lives outside the cgroup."""
        groups = procfs.cgroups(pid) if self.cgroup else {}
        return bool(_path_in(groups)) and not self.covers(groups)

    def covers(self, groups: Mapping[str, str]) -> bool:
        return f"{_path_in(groups)}/".startswith(f"/{self.cgroup}/")

    def describe(self, what: str) -> str:
        if self.kind == PROCESS:
            return "the target's threads"
        place = "the target's cgroup" if self.cgroup else "all CPUs"
        return f"{place}, keeping only the target's {what}"


def choose_scope(
    options: Options, event: Event, processes: Sequence[Process], cpus_allowed: bool
) -> Scope:
    """An event on a thread needs a whole period on one CPU before its first sample, so it misses
    short threads. One on a cgroup does not, and is still while the target is; but it costs at
    each of the target's context switches, which pays where there are many CPUs or others' work."""
    if options.all or options.scope == CPU:
        return Scope(CPU)
    if options.scope == PROCESS or not cpus_allowed:
        return on_processes(processes)
    # Only the kernel's exact count of CPU time shows a short-lived child that left the cgroup.
    checked = event.per_second and event.in_kernel and event.in_user_space
    cgroup = _own_cgroup(processes) if checked and options.measuring.running else ""
    pays = cgroup and (procfs.cpu_count() > SMALL_HOST_CPUS or _others_are_busy(processes))
    if pays:
        return Scope(CGROUP, cgroup)
    return on_processes(processes) if _cpus_would_mislead(options, event, processes) else Scope(CPU)


def on_processes(processes: Sequence[Process]) -> Scope:
    return Scope(PROCESS, pids=tuple(process.pid for process in processes))


def thread_count(processes: Sequence[Process]) -> int:
    return sum(process.threads for process in processes)


def threads_per_perf(events: int) -> int:
    """Each thread takes a descriptor for each CPU and event, and one more that perf adds."""
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1] - _SPARE_DESCRIPTORS
    return max(1, min(MOST_IDS, descriptors // (events + 1)) // procfs.cpu_count())


def divided(scope: Scope, processes: Sequence[Process], events: int) -> list[Scope]:
    """One for each perf process. Past a few of those, only the busiest threads are taken."""
    most = threads_per_perf(events)
    # Some room is left for the threads that start meanwhile.
    if scope.kind != PROCESS or thread_count(processes) <= 0.9 * most:
        return [scope]
    threads = _busiest_first(scope.pids)[: most * _MOST_PROCESSES]
    count = -(-len(threads) // most)
    return [Scope(PROCESS, threads=threads[first::count]) for first in range(count)] or [scope]


def _busiest_first(pids: Sequence[int]) -> list[int]:
    """The eldest process's main thread goes before all, since newcomers come from it."""
    ranks = {}
    for pid in pids:
        for tid in procfs.threads(pid):
            if text := procfs.read(pid, f"task/{tid}/stat"):
                ranks[tid] = tid == pids[0], sum(procfs.parse_stat(text).cpu)
    return sorted(ranks, key=ranks.__getitem__, reverse=True)


def _cpus_would_mislead(options: Options, event: Event, processes: Sequence[Process]) -> bool:
    """Where many CPUs share a few real ones, a tick is apt to wait until they fall idle, and so to
    miss a server. Threads may do for one that runs already and has no great number of them."""
    is_plain = event.is_clock and not (options.launch or options.measuring.extension)
    return (
        is_plain
        and procfs.cpu_count() > SMALL_HOST_CPUS
        and 0 < thread_count(processes) <= _MOST_THREADS_FOR_CPUS
        and naps.nap_cost_ns() > naps.EMULATED_NS
    )


def _others_are_busy(processes: Sequence[Process]) -> bool:
    """Whether, at this moment, they want more than half of the CPUs. We are running too."""
    most = procfs.cpu_count() / 2 + 1
    running = procfs.running_threads()
    for process in processes:
        for tid in procfs.threads(process.pid) if running > most else ():
            running -= ") R " in procfs.read(process.pid, f"task/{tid}/stat")
    return running > most


def _own_cgroup(processes: Sequence[Process]) -> str:
    """The cgroup that holds the whole target, unless that is also ours."""
    common = os.path.commonpath([_cgroup_of(process.pid) or "/" for process in processes] or ["/"])
    usable = not f"{_cgroup_of(os.getpid())}/".startswith(common.rstrip("/") + "/")
    return common.lstrip("/") if usable and "," not in common and ".." not in common else ""


def _cgroup_of(pid: int) -> str:
    return _path_in(procfs.cgroups(pid))


def _path_in(groups: Mapping[str, str]) -> str:
    return groups.get("perf_event") or groups.get("") or ""
