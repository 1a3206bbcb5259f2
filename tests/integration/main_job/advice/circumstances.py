"""What provokes a finding at will, and how its fix is read."""

import re

from tests.hosts import SUDO_USER

AS_ROOT = ("--workload-user", "root")
_RECORDER = "$(ps -o ppid= -p $PPID)"
_OF_A_USER = f"--reuid {SUDO_USER} --regid {SUDO_USER} --init-groups"


def advised(fix):
    """The first option that it names, with its value."""
    return re.search(r"(--[a-z-]+) ([\w/-]+)", fix).groups()


def while_held_up(work, whom=_RECORDER):
    """A workload during which nobody empties the buffers, as on a host with no CPU to spare."""
    stopped = 'while ps -L -o stat= -p "$(echo $held)" | grep -qv T; do sleep 0.01; done'
    return f"held={whom}; kill -STOP $held; {stopped}; {work}; kill -CONT $held"


def without_ptrace(host):
    """The words for a root like that of a container, which lacks CAP_SYS_PTRACE."""
    return _python_under(host, "confined", "setpriv --bounding-set -sys_ptrace")


def in_container(host, *lacking):
    """The words for a root that lacks CAP_SYS_ADMIN and these, as a container's does."""
    dropped = ",".join(f"-{name}" for name in ("sys_admin", *lacking))
    return _python_under(host, "-".join(("root", *lacking)), f"setpriv --bounding-set {dropped}")


def as_watcher(host):
    """The words for a user who may see switches, as anyone may with perf_event_paranoid at 1.
    Hosts cannot set that, so it has CAP_PERFMON; and it may lock 64 KB, as on RHEL 8."""
    rights = f"{_OF_A_USER} --inh-caps +perfmon --ambient-caps +perfmon"
    return _python_under(host, "watcher", f"prlimit --memlock=65536 setpriv {rights}")


def _python_under(host, name, command):
    path = host.put(f"/opt/{name}", f'#!/bin/sh\nexec sudo {command} python3 "$@"\n', mode=0o755)
    return "--no-become", "-e", f"ansible_python_interpreter={path}"
