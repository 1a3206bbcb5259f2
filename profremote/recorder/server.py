"""Answers a client's requests on standard input and output. `contract.messages` has them."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from profremote.contract import messages
from profremote.contract.protocol import read_message
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.recorder import readiness
from profremote.recorder.schedule import turns
from profremote.recorder.session import results
from profremote.recorder.session.control import TerminatedError
from profremote.recorder.session.link import LOST, SIGNALLED, Link
from profremote.recorder.session.user_commands import Request
from profremote.symbols.servers import use_login_settings
from profremote.system import bytecode, limits


def serve(login: Mapping[str, Any]) -> None:
    """`login` has the fields of `messages.Login`."""
    user = messages.Login(login["uid"], login["environ"], login.get("scheduled", False))
    limits.become_recorder()
    use_login_settings(user.environ)
    link = Link(os.dup(0), os.dup(1))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1):  # No stray print, and no child, can then garble the channel.
        os.dup2(nowhere, stream)
    signal.signal(signal.SIGHUP, lambda *_: None)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: link.ask_to_stop())
    link.send(messages.Hello(os.geteuid(), os.uname().nodename, sys.executable))
    while (request := link.receive(None)) and request is not LOST:
        if request is SIGNALLED:
            link.send(messages.Error(TerminatedError()))
            return
        try:
            if answer := _answer(request, link, user):
                link.send(answer)
        except Exception as failure:
            link.send(messages.Error(_explained(failure)))


def serve_child() -> int:
    """For `local`. The login comes on stdin, as its environment may hold secrets."""
    serve(vars(read_message(lambda size: os.read(0, size))))
    return 0


def _answer(
    request: messages.Message, link: Link, login: messages.Login
) -> messages.Message | None:
    """None to an order that crossed the end of its recording.

    Each branch imports what only it needs, since a host may have to compile each module.
    """
    if isinstance(request, messages.Inspect):
        return readiness.inspect(request.options, with_modules=request.with_modules)
    if isinstance(request, messages.Record):
        return _record(request, link, login)
    if isinstance(request, messages.ListResults):
        found = results.list_results(Path(request.work_dir))
        return messages.Results([result.to_json() for result in found])
    if isinstance(request, messages.DigestResult):
        return messages.Digested(_digest(request))
    if isinstance(request, messages.SendResult):
        _hand_over(request, link)
        return messages.Done()
    if isinstance(request, messages.FindDebugPackages):
        from profremote.packages.needed import debug_packages

        return messages.DebugPackages(debug_packages(request.paths))
    if isinstance(request, (messages.Survey, messages.Symbolize)):
        from profremote.recorder import symbolize

        if isinstance(request, messages.Survey):
            return symbolize.survey(request.builds)
        return symbolize.symbolize(link, request)
    if isinstance(request, messages.PySpyWheel):
        from profremote.recorder.profilers.py_spy import tool

        if request.payload:
            tool.keep(request.payload)
        return messages.Done()
    if isinstance(request, messages.Schedule):
        from profremote.recorder.schedule.request import answer

        return messages.Scheduled(answer(request.order, login.uid))
    return None


def _record(order: messages.Record, link: Link, login: messages.Login) -> messages.Message:
    from profremote.recorder.session import record

    request = Request(
        order.options,
        order.run_id,
        order.host,
        login,
        order.payload,
        order.environment,
        order.has_controller,
    )
    if isinstance(order, messages.RunWorkload):
        return messages.WorkloadDone(record.run_workload(link, request))
    with turns.precedence(login):
        result = record.record(link, request)
    if order.options.provision != "never":
        bytecode.keep()
    return messages.Result(result.run_id, result.summary, result.files)


def _digest(request: messages.DigestResult) -> bytes:
    """In a thread of its own, which alone takes a low priority."""
    result = results.find_result(Path(request.work_dir), request.run_id, request.host)
    made: list[bytes] = []

    def make() -> None:
        limits.yield_to_others()
        from profremote.profile.digest.sending import made_for_sending

        with contextlib.suppress(MemoryError):
            made.append(made_for_sending(result.folder, request.hosts))

    thread = threading.Thread(target=make)
    thread.start()
    thread.join()
    return b"".join(made)


def _hand_over(request: messages.SendResult, link: Link) -> None:
    result = results.find_result(Path(request.work_dir), request.run_id, request.host)
    if isinstance(request, messages.RemoveResult):
        result.remove()
        return
    for name in (file["name"] for file in result.files):
        for chunk in results.chunks(result.folder / name):
            link.send(messages.File(name, chunk))


def _explained(failure: Exception) -> ProfremoteError:
    if isinstance(failure, ProfremoteError):
        return failure
    if isinstance(failure, MemoryError):
        message = "The recorder reached its memory cap."
        return ProfremoteError(message, worded("Raise {--max-memory}."), code="max_memory")
    if isinstance(failure, OSError) and failure.errno in (errno.ENOSPC, errno.EDQUOT):
        fix = worded("Free some space, or name another disk with {--work-dir}.")
        return ProfremoteError("The host's disk is full.", fix, code="disk_full")
    place = traceback.extract_tb(failure.__traceback__)[-1]
    return ProfremoteError(
        f"The recorder failed: {failure!r}, in {os.path.basename(place.filename)}:{place.lineno}.",
        "This is a fault in profremote; please report it with this message.",
        code="internal",
    )
