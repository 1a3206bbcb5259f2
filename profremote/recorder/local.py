"""A recorder in a child process, for the jobs that take the controller's place on a host."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

import profremote
from profremote.contract import protocol
from profremote.contract.client.channel import Channel
from profremote.contract.messages import Login
from profremote.errors import ProfremoteError
from profremote.system.streams import ProcessStream

_START_SECONDS = 600.0  # On a host that is very busy.


class LocalChannel(Channel):
    """A new process each time, so that a job that stands for months holds no memory."""

    def __init__(
        self, login: Login, cwd: str, code_if_killed: str, patient: bool = False, bundle: str = ""
    ) -> None:
        """`cwd` is where the user's commands run."""
        bundle = bundle or str(Path(profremote.__file__).parents[1])
        command = [sys.executable, "-ISB", bundle, "serve"]
        self._child = ProcessStream(command, cwd=cwd if os.access(cwd, os.X_OK) else "/")
        self._code_if_killed = code_if_killed
        with contextlib.suppress(OSError):  # Reading will tell.
            self._child.write(protocol.encode(login), _START_SECONDS)
        super().__init__(self._child, "", _START_SECONDS, patient)

    def terminate(self) -> None:
        """Safe in a signal handler. The recorder ends its work early, and still reports."""
        self._child.process.terminate()

    def close(self) -> None:
        """A recorder in mid-recording then writes its reports, and keeps them for `fetch`."""
        super().close()
        self._child.process.wait()

    def _lost(self, what: str, errors: str = "") -> ProfremoteError:
        said = errors.strip().rpartition("\n")[2]
        return ProfremoteError(
            f"The recorder ended unexpectedly. {said}".strip(),
            "Look in the host's kernel log for a kill for lack of memory.",
            code=self._code_if_killed,
        )
