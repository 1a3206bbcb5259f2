"""Starts the recorder at the far end of a stream, from memory.

A short shell command finds a Python and runs the loader, which executes the text that it is sent:
first `stages/become.py`, then, perhaps under sudo, `stages/load.py`. Until the recorder speaks, our
lines begin with a marker, and all others (login banners, sudo's lecture) are skipped.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from profremote.contract.client.channel import Stream
from profremote.errors import ProfremoteError, UsageError
from profremote.fleet.inventory.settings import Settings
from profremote.fleet.transport.payload import payload_for
from profremote.system.bytecode import BUNDLES
from profremote.units import MB

START_SECONDS = 60.0
_MAX_GREETING_BYTES = 4 * MB
_MARKER = "profremote-stage"
PYTHON_FLAGS = ["-I", "-S", "-B"]
_PYTHONS = ["python3", "/usr/bin/python3", *(f"python3.{minor}" for minor in range(15, 8, -1))]
_OTHER_PYTHONS = ["/usr/libexec/platform-python", "python"]
_TOO_OLD = 97
# Free of single quotes, backslashes, `!` and line ends, which csh and fish read differently.
LOADER = (
    "import os,sys;"
    f"sys.version_info<(3,9) and os._exit({_TOO_OLD});"
    f'os.write(1,os.linesep.join(["","{_MARKER} waiting null",""]).encode());'
    "exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline() or 0)),{})"
)


def shell_command(settings: Settings) -> str:
    """For the login shell, whichever that is."""
    if any(re.search("['\"\\\\$`!\n]", word) for word in settings.python):
        raise UsageError("ansible_python_interpreter holds a quote or a shell's special character.")
    *launcher, given = [
        '"$HOME/' + word[2:] + '"' if word.startswith("~/") else f'"{word}"'
        for word in settings.python
    ] or [" ".join(_PYTHONS + _OTHER_PYTHONS)]
    python = " ".join([*launcher, '"$p"', *PYTHON_FLAGS, '-c "$1"'])
    # 2 is Python 2 refusing the flags; 126 and 127 also come from a broken version manager's shim.
    script = (
        f'for p in {given}; do command -v "$p" >/dev/null || continue; {python}; '
        f"case $? in 2|{_TOO_OLD}|126|127) ;; *) exit 0;; esac; done; "
        f"echo; echo {_MARKER} no_python null"
    )
    return f"/bin/sh -c '{script}' profremote '{LOADER}'"


def start_recorder(stream: Stream, settings: Settings, logged_in: Callable[[], None]) -> None:
    """Returns when the next bytes from `stream` are the recorder's own."""
    first = {
        "marker": _MARKER,
        "loader": LOADER,
        "python_flags": PYTHON_FLAGS,
        "sudo": settings.sudo,
        "user": settings.become_user,
        "has_password": bool(settings.become_password),
    }
    _send(stream, _stage("become", first))
    login, packed = None, b""
    for kind, detail in _notices(stream):
        logged_in()
        if kind == "login" and isinstance(detail, dict):
            login, packed = detail, payload_for(detail.pop("magic", None))
        elif kind == "password":
            _send(stream, settings.become_password.encode() + b"\n")
        elif kind == "waiting" and login:
            kept = {"kept_at": f"{BUNDLES}/{_digest(packed)}", "marker": _MARKER}
            _send(stream, _loader(packed, ("serve", json.dumps(login)), **kept))
        elif kind == "has_bundle" and login:
            _send(stream, b"\n" if detail else packed)
            return
        elif kind != "waiting":
            raise _refusal(kind, settings)
    raise stream.login_failure() or _early_end(stream.error_text(), bool(login), settings)


def loader_input(bundle: bytes, *arguments: str) -> bytes:
    """Has `python -c LOADER` do as `python bundle.zip ARGUMENTS` would, with what follows."""
    return _loader(bundle, arguments) + bundle


def _loader(bundle: bytes, arguments: tuple[str, ...], **more: str) -> bytes:
    return _stage("load", {"arguments": arguments, "bundle_size": len(bundle), **more})


@functools.cache
def _digest(bundle: bytes) -> str:
    return hashlib.sha256(bundle).hexdigest()


@functools.cache
def _stage_source(name: str) -> str:
    return (Path(__file__).with_name("stages") / f"{name}.py").read_text("utf-8")


def _stage(name: str, settings: dict[str, Any]) -> bytes:
    program = f"{_stage_source(name)}\nmain({settings!a})\n".encode()
    return b"%d\n%b" % (len(program), program)


def _send(stream: Stream, data: bytes) -> None:
    with contextlib.suppress(OSError):  # Reading on will tell why.
        stream.write(data, START_SECONDS)


def _notices(stream: Stream) -> Iterator[tuple[str, Any]]:
    deadline = time.monotonic() + START_SECONDS
    pending, received = b"", 0
    while (chunk := stream.read(1.0)) != b"":
        received += len(chunk or b"")
        if time.monotonic() > deadline or received > _MAX_GREETING_BYTES:
            raise ProfremoteError(
                "The login did not get as far as running our command.",
                "Check for a login script or a sudo rule that waits for input or keeps printing.",
                code="no_shell",
            )
        *lines, pending = (pending + (chunk or b"")).split(b"\n")
        for line in lines:
            if notice := re.fullmatch(rb"%b (\w+) (.*)" % _MARKER.encode(), line):
                with contextlib.suppress(ValueError, RecursionError):
                    yield notice[1].decode(), json.loads(notice[2])


def _refusal(kind: str, settings: Settings) -> ProfremoteError:
    if kind == "wrong_password":
        return ProfremoteError(
            "sudo refused the password.",
            "Give the login user's own password, with -K or ansible_become_password.",
            code="sudo_password",
        )
    if kind == "no_sudo":
        return ProfremoteError(
            f"The host has no {settings.sudo[0]}." if settings.sudo else "The host has no sudo.",
            "Install it, log in with -u root, or try --no-become.",
            code="sudo",
        )
    if settings.python:
        return ProfremoteError(
            f"{' '.join(settings.python)} is missing on the host, or is older than Python 3.9.",
            "Correct ansible_python_interpreter, or unset it so that a Python is looked for.",
            code="wrong_python",
        )
    return ProfremoteError(
        "The host has no Python 3.9 or newer.",
        "Install one with `profremote provision`, or name it in ansible_python_interpreter.",
        code="no_python",
    )


def _early_end(errors: str, logged_in: bool, settings: Settings) -> ProfremoteError:
    said = errors.strip().rpartition("\n")[2].strip() or "it gave no reason"
    if not (logged_in and settings.sudo):
        return ProfremoteError(
            f"The login ended before it ran our command: {said}",
            "The user needs a shell, and a key that is not bound to one command.",
            code="no_shell",
        )
    if re.search("password is required|authentication is required", errors):
        return ProfremoteError(
            "sudo wants a password.",
            "Give it with -K or ansible_become_password, or try --no-become.",
            code="sudo_password",
        )
    if "incorrect password" in errors:
        return _refusal("wrong_password", settings)
    return ProfremoteError(
        f"sudo refused: {said}",
        "The login user must be allowed to run Python as root; or try --no-become.",
        code="sudo",
    )
