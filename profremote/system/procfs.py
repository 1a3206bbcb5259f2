"""Processes and CPU time, as /proc tells them. A process may vanish between any two reads."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import AnyStr, Callable, NamedTuple

from profremote.units import NS_PER_SECOND

TICK_NS = NS_PER_SECOND // os.sysconf("SC_CLK_TCK")
DELETED = " (deleted)"
CAP_IPC_LOCK, CAP_SYS_PTRACE, CAP_SYS_ADMIN, CAP_SYSLOG, CAP_PERFMON = 14, 19, 21, 34, 38
_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
_PF_KTHREAD = 0x00200000
_GONE_WITH_MAIN_THREAD = ("cmdline", "cwd", "environ", "exe", "maps", "ns/", "root")
# Anonymous data is passed over unparsed: each thread adds two such lines.
_AREA = re.compile(
    r"^(\w+)-(\w+) (..x.|....(?= \w+ \w+:\w+ [1-9])) (\w+) (\w+):(\w+) (\d+) *(.*)", re.MULTILINE
)


class CpuTime(NamedTuple):
    user_ns: int = 0
    system_ns: int = 0

    def plus(self, other: CpuTime) -> CpuTime:
        return CpuTime(self.user_ns + other.user_ns, self.system_ns + other.system_ns)

    def minus(self, other: CpuTime) -> CpuTime:
        return CpuTime(self.user_ns - other.user_ns, self.system_ns - other.system_ns)


class Process(NamedTuple):
    pid: int
    name: str
    parent: int
    session: int
    born: int
    """Clock ticks after boot; with the pid, it tells a process from a later one of that number."""
    zombie: bool
    kernel_thread: bool
    threads: int
    resident_bytes: int
    cpu: CpuTime
    reaped_cpu: CpuTime
    """Of the children that it has waited for."""
    ignores_children: bool
    """The kernel then reaps them, and adds their time to nobody's."""


class Area(NamedTuple):
    """A line of a memory map."""

    start: int
    end: int
    permissions: str
    offset: int
    device: int
    inode: int
    path: str
    """Empty for anonymous memory."""

    @property
    def executable(self) -> bool:
        return self.permissions[2] == "x"

    @property
    def shared(self) -> bool:
        return self.permissions[3] == "s"


def read(pid: int | str, name: str) -> str:
    """A file of the process; empty when it is gone or not ours to read."""
    return _of_any_thread(_read_bytes, pid, name).decode(errors="replace")


def link(pid: int | str, name: str) -> str:
    return _of_any_thread(_read_link, pid, name)


def folder(pid: int) -> str:
    """Where the process's `exe`, `root`, `cwd`, `mem` and `map_files` can be opened."""
    return f"/proc/{living_thread(pid)}"


def living_thread(pid: int) -> int:
    """The main thread, unless that has exited before the others. /proc answers for either."""
    if _has_exited(pid):
        return next((tid for tid in threads(pid) if not _has_exited(tid)), pid)
    return pid


def threads(pid: int) -> list[int]:
    """The main thread comes first."""
    with contextlib.suppress(OSError):
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    return []


def threads_of(pids: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Each as its process and itself."""
    return ((pid, tid) for pid in pids for tid in threads(pid))


def thread_names(pid: int) -> dict[int, bytes]:
    lines = ((tid, _read_bytes(pid, f"task/{tid}/comm")) for tid in threads(pid))
    return {tid: line[:-1] for tid, line in lines if line}


def areas(pid: int) -> list[Area]:
    """All that is mapped as code, or from a file."""
    rows = _AREA.findall(os.fsdecode(_of_any_thread(_read_bytes, pid, "maps")))
    return [
        Area(
            int(start, 16),
            int(end, 16),
            permissions,
            int(offset, 16),
            os.makedev(int(major, 16), int(minor, 16)),
            int(inode),
            path.replace("\\012", "\n"),
        )
        for start, end, permissions, offset, major, minor, inode, path in rows
    ]


def _of_any_thread(get: Callable[[int | str, str], AnyStr], pid: int | str, name: str) -> AnyStr:
    found = get(pid, name)
    if found or isinstance(pid, str) or not name.startswith(_GONE_WITH_MAIN_THREAD):
        return found
    tid = living_thread(pid)
    return found if tid == pid else get(tid, name)


def _has_exited(tid: int) -> bool:
    state = _read_bytes(tid, f"task/{tid}/stat").rpartition(b") ")[2][:1]
    return state in (b"Z", b"X", b"")


def _read_bytes(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _read_link(pid: int | str, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def parse_stat(text: str) -> Process:
    head, _, tail = text.rpartition(") ")  # The name may hold spaces and brackets itself.
    pid, _, name = head.partition(" (")
    fields = tail.split()
    threads = int(fields[17])
    return Process(
        pid=int(pid),
        name=name,
        parent=int(fields[1]),
        session=int(fields[3]),
        born=int(fields[19]),
        zombie=fields[0] in "ZX" and threads <= 1,  # A main thread may end before the others.
        kernel_thread=bool(int(fields[6]) & _PF_KTHREAD),
        threads=threads,
        resident_bytes=int(fields[21]) * _PAGE_SIZE,
        cpu=CpuTime(int(fields[11]) * TICK_NS, int(fields[12]) * TICK_NS),
        reaped_cpu=CpuTime(int(fields[13]) * TICK_NS, int(fields[14]) * TICK_NS),
        ignores_children=bool(int(fields[30]) >> (signal.SIGCHLD - 1) & 1),
    )


def process(pid: int) -> Process | None:
    text = read(pid, "stat")
    return parse_stat(text) if text else None


def birth_time(process: Process) -> float:
    """As `time.time` counts."""
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - process.born * TICK_NS / NS_PER_SECOND
    return time.time() - age


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def processes() -> dict[int, Process]:
    return {found.pid: found for found in map(process, pids()) if found}


def arguments(pid: int) -> list[str]:
    return read(pid, "cmdline").rstrip("\0").split("\0")


def status_field(pid: int, name: str) -> str:
    return read(pid, "status").partition(f"\n{name}:")[2].partition("\n")[0].strip()


def cgroups(pid: int) -> dict[str, str]:
    """The process's cgroup by controller; that of cgroup v2 is under the empty name."""
    # Not `splitlines`: any user may put a form feed in the name of a cgroup.
    lines = read(living_thread(pid), "cgroup").split("\n")
    rows = (line.split(":", 2) for line in lines if line)
    return {name: path for _, names, path in rows for name in names.split(",")}


def descendants(roots: Iterable[int], table: Mapping[int, Process]) -> set[int]:
    children: dict[int, list[int]] = {}
    for child in table.values():
        children.setdefault(child.parent, []).append(child.pid)
    found: set[int] = set()
    waiting = list(roots)
    while waiting:
        new = [pid for pid in children.get(waiting.pop(), ()) if pid not in found]
        found.update(new)
        waiting += new
    return found


def ancestors(pid: int, table: Mapping[int, Process]) -> list[int]:
    found: list[int] = []
    while pid in table and (pid := table[pid].parent) and pid not in found:
        found.append(pid)
    return found


def kernel_setting(name: str, default: int) -> int:
    value = read("sys", f"kernel/{name}")
    return int(value) if value else default


def has_capability(number: int) -> bool:
    return bool(int(status_field(os.getpid(), "CapEff"), 16) >> number & 1)


def ticks_since_boot() -> int:
    """What `born` is for a process that starts now."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // TICK_NS


def cpu_count() -> int:
    return os.sysconf("SC_NPROCESSORS_ONLN")


def host_activity() -> tuple[int, int, int]:
    """Since boot: the CPUs' time that went to interrupts or was stolen, their idle time, and the
    context switches."""
    text = read(".", "stat")
    idle, iowait, *uncharged = map(int, text.split(None, 9)[4:9])
    switches = text.partition("\nctxt ")[2].partition("\n")[0]
    return sum(uncharged) * TICK_NS, (idle + iowait) * TICK_NS, int(switches or 0)


def running_threads() -> int:
    """On the whole host, at this moment."""
    return int(read(".", "loadavg").split()[3].partition("/")[0])
