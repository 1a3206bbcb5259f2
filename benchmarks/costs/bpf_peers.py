"""libbpf's `profile` and `offcputime` as baselines. bcc's need kernel headers, and these do not.

They know nothing of PID namespaces, so they run on the machine, from the test host's files.
"""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.hosts import Host, wait_until

HOST: dict[str, Any] = {"release": 13, "packages": ["libbpf-tools"]}
"""Debian 12 has no `profile`."""


def offcputime(host: Host, pid: int) -> contextlib.AbstractContextManager[None]:
    return _running(host, pid, "offcputime")


def profile(host: Host, pid: int) -> contextlib.AbstractContextManager[None]:
    return _running(host, pid, "profile", "-F", "99")


@contextlib.contextmanager
def _running(host: Host, pid: int, tool: str, *options: str) -> Iterator[None]:
    [loader] = host.path("/usr/lib").glob("*-linux-gnu/ld-linux*")
    command = ["env", "--default-signal=INT", loader, "--library-path", loader.parent]
    command += host.path(f"/usr/sbin/{tool}-libbpf"), *options, f"-p{_on_the_machine(host, pid)}"
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=log, stderr=log) as peer:
            try:
                wait_until(lambda: peer.poll() is not None or _is_attached(peer.pid), tool)
                yield
            finally:
                peer.send_signal(signal.SIGINT)
        log.seek(0)
        if "\n    -  " not in (said := log.read()):
            raise RuntimeError(f"{tool} gave no stacks, and status {peer.returncode}:\n{said}")


def _is_attached(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return any("link_type" in one.read_text() for one in Path(f"/proc/{pid}/fdinfo").iterdir())
    return False


def _on_the_machine(host: Host, pid: int) -> int:
    namespace = os.readlink(f"/proc/{host.init_pid}/ns/pid")
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            numbers = (folder / "status").read_text().partition("NSpid:")[2].partition("\n")[0]
            if numbers.split()[-1] == str(pid) and os.readlink(folder / "ns/pid") == namespace:
                return int(folder.name)
    raise LookupError(f"{host.name} has no process {pid}")
