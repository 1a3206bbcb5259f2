"""Has each host's profile digested as it arrives, on all of this machine's cores.

In a large fleet the hosts send their digests, which then only need checking.

The workers are plain child processes. multiprocessing would fork a thousand threads or run the
main program again, and Ansible's forks may not use it at all.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING

from profremote.fleet.results.run_folder import RunFolder

if TYPE_CHECKING:
    from profremote.profile.digest.reading import Reading

# In a smaller fleet, a digest keeps so many stacks that checking it costs much of making it.
FEWEST_THAT_SEND = 50
_HOSTS_PER_WORKER = 8  # Starting one costs as much as several hosts.
_SERVE = (
    "import sys; sys.path[:0] = sys.argv[1:]; "
    "from profremote.fleet.pages.digest import serve; serve()"
)
_Job = tuple[str, str, int, bool]


class Digests:
    """Any thread may begin one."""

    def __init__(self, folder: RunFolder, hosts: int) -> None:
        self._folder, self._hosts = folder, hosts
        self._count = max(1, min(_cores(), hosts // _HOSTS_PER_WORKER))
        self._threads = ThreadPoolExecutor(self._count)
        self._own = threading.local()
        self._workers: list[subprocess.Popen[bytes]] = []
        self._begun: dict[tuple[str, bool], Future[bytes | Reading]] = {}
        self._keys: dict[object, object] = {}
        self._lock, self._closed = threading.Lock(), False

    def begin(self, host: str, user_space: bool = False, sent: bytes = b"") -> None:
        """`sent` is the host's own. If anything is wrong with it, one is made here."""
        job = (str(self._folder.host_path(host)), host, self._hosts, user_space)
        # Without a thread to spare, `take` does the work.
        with self._lock, contextlib.suppress(RuntimeError):
            if (host, user_space) not in self._begun:
                self._begun[host, user_space] = self._threads.submit(self._get, job, sent)

    def put(self, host: str, packed: bytes) -> None:
        """One from `read_packed` in another process of ours."""
        self._begun[host, False] = Future()
        self._begun[host, False].set_result(packed)

    def take(self, host: str, user_space: bool = False) -> Reading | None:
        """None for a profile that is damaged or too large."""
        from profremote.fleet.pages.digest import sharing, unpacked

        if begun := self._begun.pop((host, user_space), None):
            found = begun.result()
        else:
            found = _make_here((str(self._folder.host_path(host)), host, self._hosts, user_space))
        if not isinstance(found, bytes):
            return found
        return (reading := unpacked(found)) and sharing(reading, self._keys)

    def complete(self) -> None:
        """Waits for all that are begun, and gives the workers' memory back."""
        wait(list(self._begun.values()))
        self._own = threading.local()
        self._end_workers()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown()
        self._end_workers()

    def _end_workers(self) -> None:
        while self._workers:
            # Leaving closes its pipes, and has its CPU time counted as ours.
            with contextlib.suppress(OSError), self._workers.pop() as worker:
                worker.kill()

    def _get(self, job: _Job, sent: bytes) -> bytes | Reading:
        if sent:
            from profremote.fleet.pages.digest import sharing
            from profremote.profile.digest.sending import received

            if reading := received(sent, job[1]):
                return sharing(reading, self._keys)
        return self._make(job)

    def _make(self, job: _Job) -> bytes:
        """Here, if a worker is not worth starting, cannot start, or has died."""
        if self._count > 1:
            with contextlib.suppress(Exception):  # Unpickling a stray line can raise any.
                if worker := self._worker():
                    assert worker.stdin and worker.stdout
                    pickle.dump(job, worker.stdin)
                    worker.stdin.flush()
                    return bytes(pickle.load(worker.stdout))
            if worker := getattr(self._own, "worker", None):
                worker.kill()
        return b"" if self._closed else _make_here(job)

    def _worker(self) -> subprocess.Popen[bytes] | None:
        """This thread's."""
        with self._lock:
            if not hasattr(self._own, "worker") and not self._closed:
                self._own.worker = None
                package_root = Path(__file__).resolve().parents[3]
                self._own.worker = subprocess.Popen(
                    [sys.executable, "-P", "-c", _SERVE, package_root],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    process_group=0,  # A run that Ctrl-C stops early still gets its page.
                )
                self._workers.append(self._own.worker)
        return getattr(self._own, "worker", None)


def _make_here(job: _Job) -> bytes:
    from profremote.fleet.pages.digest import read_packed  # Slow to import.

    return read_packed(*job)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
