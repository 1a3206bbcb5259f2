"""What the kernel lets this user sample, found by asking it."""

from __future__ import annotations

import contextlib
import errno
import os
import resource
from collections.abc import Sequence

from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.recorder.profilers.perf import syscalls
from profremote.recorder.profilers.perf.tool import PerfTool
from profremote.system import procfs
from profremote.system.procfs import CAP_IPC_LOCK, CAP_SYSLOG, Process
from profremote.units import KB

_USE_SUDO = worded("Run with sudo (leave out {--no-become})")


def may_sample_cpus(tool: PerfTool) -> bool:
    return not _refusal(tool, pid=-1)


def may_sample_kernel() -> bool:
    return not _refusal(None, pid=0, kernel=True)


def may_name_kernel() -> bool:
    """Samples of the kernel are of little use unless its addresses have names."""
    hidden = procfs.kernel_setting("kptr_restrict", 0) > 1 or not procfs.has_capability(CAP_SYSLOG)
    return os.geteuid() == 0 and not hidden and may_sample_kernel()


def check_access(
    tool: PerfTool, processes: Sequence[Process], *, kernel: bool, whole_cpus: bool
) -> None:
    level = f"kernel.perf_event_paranoid is {procfs.kernel_setting('perf_event_paranoid', 2)}"
    if refusal := _refusal(tool, pid=0):
        if os.geteuid() == 0 or refusal == errno.ENOSYS:
            raise _refused(
                f"The kernel refuses perf events ({os.strerror(refusal)}).",
                "In a container, add CAP_PERFMON or CAP_SYS_ADMIN, or profile from its host.",
            )
        raise _refused(
            f"The kernel lets only root use perf ({level}).", _USE_SUDO + ", or lower that to 2."
        )
    if kernel and _refusal(tool, pid=0, kernel=True):
        raise _refused(
            f"This user may not sample the kernel ({level}).",
            _get_rights() + worded(", or drop {--kernel} and {--mode}."),
        )
    if whole_cpus and not may_sample_cpus(tool):
        raise _refused(
            f"This user may not sample whole CPUs ({level}).",
            _get_rights() + worded(", or name a process of your own, without {--scope cpu}."),
        )
    attaches = not whole_cpus and (os.geteuid() or not may_sample_cpus(tool))
    for process in processes if attaches else ():
        if _refusal(tool, process.pid) in (errno.EACCES, errno.EPERM):
            raise _refused(
                f"This user may not profile {process.name} (pid {process.pid}).",
                _get_rights() + ", or log in as the user that runs it.",
            )


def lockable_bytes(processes: int) -> int | None:
    """How much each of so many perf processes may have in ring buffers; None for no limit."""
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if procfs.has_capability(CAP_IPC_LOCK) or limit == resource.RLIM_INFINITY:
        return None
    allowance = procfs.kernel_setting("perf_event_mlock_kb", 516) * KB // processes
    # Each buffer has a page of its own besides, and each process has the whole limit.
    return max(KB, (allowance - resource.getpagesize()) * procfs.cpu_count() + limit)


def _get_rights() -> str:
    return _USE_SUDO if os.geteuid() else "Give the container CAP_PERFMON"


def _refused(message: str, fix: str) -> ProfremoteError:
    return ProfremoteError(message, fix, code="not_permitted")


def _refusal(tool: PerfTool | None, pid: int, *, kernel: bool = False) -> int:
    """The errno of opening a clock event that is never enabled; 0 if allowed or not knowable."""
    if not syscalls.CAN_OPEN_EVENTS or (tool and _has_own_capabilities(tool)):
        return 0
    flags = syscalls.DISABLED | (0 if kernel else syscalls.EXCLUDE_KERNEL)
    cpu = min(os.sched_getaffinity(0)) if pid == -1 else -1
    try:
        os.close(syscalls.open_event(syscalls.SOFTWARE, flags, pid, cpu))
    except OSError as error:
        return error.errno or errno.EPERM
    return 0


def _has_own_capabilities(tool: PerfTool) -> bool:
    with contextlib.suppress(OSError):
        return bool(os.getxattr(tool.path, "security.capability"))
    return False
