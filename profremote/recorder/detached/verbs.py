"""What a play runs on the host. FOLDER is the job's own, and holds the bundle.

start FOLDER    starts the job that standard input describes
wait FOLDER     asks it for the stage on standard input, and prints where it is
stop FOLDER     ends it by hand; what it has recorded is kept for `profremote fetch`

While all is well, `python FOLDER/wait.py` does as `wait` does, for a fraction of the CPU time.
It prints `{}` if the job ends without an answer, and fails if there is no job.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from profremote.contract.jobs import GONE, KILLED, last_answer
from profremote.errors import ProfremoteError

_SOCKET = "socket"  # Always named from within the folder: the whole path may be too long.
_QUICK_WAIT = f"""\
import _socket, os, sys
os.chdir(os.path.dirname(sys.argv[0]))
job = _socket.socket(_socket.AF_UNIX)
job.connect("{_SOCKET}")
job.sendall(sys.stdin.buffer.read() + b"\\n")
print(open(job.detach()).readline() or {{}})
"""
_NO_ROOM = "Make room there, and collect the reports with `profremote fetch`."


def start(folder: str, bundle: str = "") -> int:
    """`bundle` is a lasting copy of the one that runs."""
    order = json.load(sys.stdin)
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text("profremote")  # No target matches that name.
    ready, announce = os.pipe()
    if os.fork():
        os.close(announce)
        os.read(ready, 1)
        print(json.dumps({"folder": folder}))
        return 0
    try:
        os.close(ready)
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(nowhere, descriptor)
        _run_job(order, Path(folder), announce, bundle)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)


def wait(folder: str) -> int:
    print(json.dumps(_ask(folder, json.load(sys.stdin))))
    return 0


def stop(folder: str) -> int:
    _ask(folder, {"stage": "released", "round": 0, "seconds": 60})
    return 0


def _ask(folder: str, request: dict[str, Any]) -> dict[str, Any]:
    """A job that ends by itself removes its folder first."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            os.chdir(folder)
            connection.connect(_SOCKET)
            connection.sendall(json.dumps(request).encode() + b"\n")
            return dict(json.loads(connection.makefile("rb").readline()))
        except (OSError, ValueError) as failure:
            error = KILLED if os.path.isdir(folder) else GONE
            if isinstance(failure, ConnectionRefusedError) and request["stage"] == "released":
                shutil.rmtree(folder, ignore_errors=True)
            return last_answer(error)


def _for_us_alone(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _run_job(order: dict[str, Any], folder: Path, announce: int, bundle: str) -> None:
    # Imported here, so that `wait` and `stop` cost the host little.
    from profremote.contract.messages import Login
    from profremote.contract.wording import packed, unpacked
    from profremote.recorder.detached.jobs import Job
    from profremote.recorder.detached.progress import Abandoned, Progress
    from profremote.recorder.local import LocalChannel

    def answer(connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            request = unpacked(json.loads(connection.makefile("rb").readline()))
            connection.sendall(json.dumps(packed(progress.answer(request))).encode() + b"\n")

    def listen() -> None:
        while True:
            threading.Thread(target=answer, args=listener.accept()[:1], daemon=True).start()

    def wind_up(*_: object) -> None:
        channel.terminate()
        progress.lose_patience()

    progress = Progress(order["patience"])
    login = Login(order["login"]["uid"], order["login"]["environ"])
    # The pipe tells of a recorder's death, and the play limits the wait for one that stalls.
    channel = LocalChannel(login, order["cwd"], KILLED.code, patient=True, bundle=bundle)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, wind_up)
    os.chdir(folder)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_SOCKET)
    os.chmod(_SOCKET, 0o600)
    listener.listen()
    with contextlib.suppress(OSError), open("wait.py", "x", opener=_for_us_alone) as script:
        script.write(_QUICK_WAIT)
    folder.chmod(0o711)  # The login user fetches the files.
    threading.Thread(target=listen, daemon=True).start()
    os.write(announce, b"1")

    with contextlib.suppress(Abandoned):
        try:
            job = Job(order, channel, progress, folder)
            (job.run_workload if order["kind"] == "workload" else job.record)()
        except Abandoned:
            raise
        except ProfremoteError as error:
            progress.fail(error)
        except OSError as error:
            progress.fail(ProfremoteError(f"{folder}: {error.strerror}.", _NO_ROOM))
        except Exception:
            progress.fail(ProfremoteError(traceback.format_exc(), code="internal"))
    channel.close()
