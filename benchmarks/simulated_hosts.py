"""`profremote` with SIMULATED hosts behind the transport interface. All else is the real thing.

    python -m benchmarks.simulated_hosts run --hosts db1,db2,dead3,odd4 --target mysqld ...

A host named dead* is unreachable, and odd* has a hot function of its own. Each answer takes a
round trip's time, and each host sends the reports of a database-sized profile. Asked for its
digest, it answers after the CPU time that making it took here, once, with the recorder's code.
"""

import functools
import hashlib
import io
import os
import random
import sys
import tempfile
import threading
import time
from collections import deque
from pathlib import Path

from profremote.cli.main import main
from profremote.contract import messages, protocol
from profremote.errors import ProfremoteError
from profremote.fleet.transport import connect
from profremote.profile import store
from profremote.profile.digest.sending import made_for_sending
from profremote.profile.functions import function_table
from profremote.profile.model import CPU_TIME, Frame, Labels, Module, Profile, Recording, Round
from profremote.report.files import write_reports

PLANTED = "rescan_journal"
SAMPLES = int(os.environ.get("SIMULATED_SAMPLES", "4000"))
FUNCTIONS, THREADS, VARIANTS = 1500, 16, 3
ROUND_TRIP_SECONDS = 0.02
_SAMPLE_NS = 10_000_000
_GREETING = b'profremote-stage login {"uid": 0}\nprofremote-stage waiting null\n'
_HAS_BUNDLE = b"profremote-stage has_bundle 1\n"
_reports_lock = threading.Lock()


def database_profile(seed, planted):
    """Stacks about 25 frames deep, over half of them distinct, from one shared call graph."""
    code, chance = random.Random(0), random.Random(seed)
    callees = [[code.randrange(FUNCTIONS) for _ in range(3)] for _ in range(FUNCTIONS)]
    profile = Profile(recordings=[Recording(target="mysqld", rounds=[Round(0, 10**10, 0, 0)])])
    profile.add_metric(CPU_TIME)
    module = profile.modules.intern(Module("/usr/sbin/mysqld", "ab" * 20))
    for name in [*(f"Handler_{one}::execute_step" for one in range(FUNCTIONS)), PLANTED]:
        profile.frames.intern(Frame(name, module))
    for number in range(SAMPLES):
        path = [0]
        for depth in range(chance.randint(15, 35)):
            strays = chance.random() < (0.01 if depth < 12 else 0.2)
            path.append(callees[path[-1]][chance.randint(1, 2) if strays else 0])
        if planted and chance.random() < 0.4:
            path[8:] = [FUNCTIONS]
        stack = tuple(path)
        labels = Labels("", "mysqld", 1, "worker", 2 + number % THREADS)
        profile.add_sample(
            profile.stacks.intern(stack),
            profile.labels.intern(labels),
            [_SAMPLE_NS],
            number * 10**6,
        )
    return profile


@functools.cache
def reports(seed, planted):
    profile = database_profile(seed, planted)
    with tempfile.TemporaryDirectory() as folder:
        write_reports(profile, Path(folder))
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    summary = {
        "started": "2030-01-01T00:00:00.000Z",
        "target": "mysqld",
        "ended_by": "finished",
        "metric": "cpu",
        "unit": "ns",
        "samples": SAMPLES,
        "total": SAMPLES * _SAMPLE_NS,
        "elapsed_ns": 10**10,
        "user_ns": SAMPLES * _SAMPLE_NS,
        "system_ns": 0,
        "workload_status": None,
        "functions": [row._asdict() for row in function_table(profile)[:10]],
        "verdict": profile.verdict.to_json(),
    }
    return files, summary


@functools.cache
def digest(stored, hosts):
    """And the seconds that a host takes for it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, store.FILE_NAME).write_bytes(stored)
        began = time.thread_time()
        return made_for_sending(Path(folder), hosts), time.thread_time() - began


class SimulatedStream:
    """Answers as a ready host's recorder does, for one round of a fixed duration."""

    transport = "simulated"

    def __init__(self, name):
        with _reports_lock:
            odd = name.startswith("odd")
            self._files, self._summary = reports(0 if odd else sum(name.encode()) % VARIANTS, odd)
        self._outbox = deque([(0.0, _GREETING)])
        self._news = threading.Condition()
        self._stages_to_come = 2
        self._request = None

    def read(self, timeout):
        with self._news:
            due = self._outbox[0][0] - time.monotonic() if self._outbox else timeout
            if due > 0:
                self._news.wait(min(due, timeout))
            if self._outbox and self._outbox[0][0] <= time.monotonic():
                return self._outbox.popleft()[1]
        return None

    def write(self, data, timeout):
        if self._stages_to_come and b"has_bundle" in data:  # The baseline release does not ask.
            with self._news:
                self._outbox.append((time.monotonic() + ROUND_TRIP_SECONDS, _HAS_BUNDLE))
        elif self._stages_to_come:
            self._stages_to_come -= 1
            if not self._stages_to_come:
                self._say(messages.Hello(0))
        else:
            self._answer(protocol.read_message(io.BytesIO(data).read))

    def error_text(self):
        return ""

    def login_failure(self):
        return None

    def close(self, patience=0):
        self._outbox.append((0.0, b""))

    def _answer(self, message):
        match message:
            case messages.Ping():
                self._say(message)
            case messages.Inspect():
                self._say(messages.Inspected())
            case messages.Record():
                self._request = message
                self._say(messages.Phase("attaching"))
                self._say(messages.Armed(), after=0.3)
            case messages.Go():
                self._record(self._request.options.duration)
            case messages.Report():
                self._say(messages.Phase("reporting"))
                self._offer_result()
            case messages.RemoveResult():
                self._say(messages.Done())
            case messages.DigestResult():
                with _reports_lock:
                    made, seconds = digest(self._files[store.FILE_NAME], message.hosts)
                self._say(messages.Digested(made), after=seconds)
            case messages.SendResult():
                for name, content in self._files.items():
                    self._say(messages.File(name, content))
                self._say(messages.Done())

    def _record(self, seconds):
        self._say(messages.Begun())
        for tick in range(1, int(seconds * 4)):
            self._say(messages.Progress(tick / 4, tick * 100), after=tick / 4)
        self._say(messages.RoundDone(), after=seconds)
        self._say(messages.Recorded(), after=seconds)

    def _offer_result(self):
        files = [
            {"name": name, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
            for name, content in self._files.items()
        ]
        run_id, host = self._request.run_id, self._request.host
        summary = {**self._summary, "run_id": run_id, "host": host}
        self._say(messages.Result(run_id, summary, files), after=0.3)

    def _say(self, message, after=0.0):
        due = time.monotonic() + ROUND_TRIP_SECONDS + after
        with self._news:
            self._outbox.append((due, protocol.encode(message)))
            self._news.notify()


def open_simulated(login, *_):
    if login.destination.startswith("dead"):
        raise ProfremoteError("Cannot reach this simulated host.", code="unreachable")
    return SimulatedStream(login.destination), "127.0.0.1"


if __name__ == "__main__":
    connect.open_stream = open_simulated
    for variant in range(VARIANTS):
        reports(variant, False)
    reports(0, True)
    sys.exit(main())
