"""The two kinds of job: a recording, and a workload that runs away from its target."""

from __future__ import annotations

import base64
import os
from pathlib import Path
from typing import Any, BinaryIO

from profremote.contract import messages, shapes
from profremote.contract.client.channel import Channel
from profremote.contract.client.recording import Recording
from profremote.contract.client.results import pieces_of, remove_from_host
from profremote.contract.options import Options
from profremote.contract.protocol import encode
from profremote.contract.states import HostState, State
from profremote.errors import ProfremoteError
from profremote.recorder.detached.progress import Progress
from profremote.system import bytecode

ARCHIVE = "files"

_GLANCE_SECONDS = 0.05


class Job:
    def __init__(
        self, order: dict[str, Any], channel: Channel, progress: Progress, folder: Path
    ) -> None:
        self._order = order
        self._options = Options.from_json(order["options"])
        self._channel = channel
        self._progress = progress
        self._folder = folder

    def record(self) -> None:
        channel, work_dir = self._channel, self._options.work_dir
        found = channel.request(messages.Inspect(self._options, False), messages.Inspected)
        problems = [{**error.to_json(), "install": cure} for error, cure in found.problems]
        self._pause(
            "inspected",
            problems=problems,
            processes=found.processes,
            needs_py_spy=found.needs_py_spy,
        )
        failure = self._progress.request.get("py_spy_failure")  # The play has sent it, if it could.

        recording = Recording(channel, self._request(messages.Record), HostState(State.READY))
        if self._options.starts_alone:
            self._progress.reach("recording", 1)
        for message in recording.follow(_GLANCE_SECONDS):
            self._progress.check()
            if isinstance(message, messages.Recorded):
                self._progress.reach("recorded", modules=shapes.plain(message.modules))
            elif isinstance(message, messages.NeedsPySpy):
                channel.send(
                    messages.PySpyWheel(b"", failure and ProfremoteError.from_json(failure))
                )
            elif message is None and not self._options.starts_alone:
                self._progress.await_request()  # Until the play wants more, no news is urgent.
            self._keep_up(recording)

        if self._options.provision != "never":
            bytecode.keep_compiled()
        with self._archive() as archive:
            archive.writelines(map(encode, pieces_of(recording.result, channel, work_dir)))
        self._pause("done", result=shapes.plain(recording.result), modules=[])
        if self._progress.request.get("fetched"):
            remove_from_host(recording.result, channel, work_dir)

    def run_workload(self) -> None:
        self._channel.send(self._request(messages.RunWorkload))
        with self._archive() as log:
            message = None
            while not isinstance(message, messages.WorkloadDone):
                self._progress.check()
                if isinstance(message := self._channel.receive(_GLANCE_SECONDS), messages.Log):
                    log.write(message.payload)
        self._pause("done", status=message.status)

    def _keep_up(self, recording: Recording) -> None:
        """Tells the play how far the recorder is, and lets that go as far as the play wants."""
        progress, state, round = self._progress, recording.state.now, recording.state.round
        # Trouble comes to each host at its own time, and does not wait for the play.
        if state is State.ARMED:
            if self._options.starts_alone or progress.reach("armed", round):
                recording.go()
        elif state is State.RECORDING:
            if progress.reach("recording", round) and self._options.workload_on != "target":
                recording.end_round(workload_lost=bool(progress.request.get("workload_lost")))
        elif state is State.RECORDED and progress.reach("recorded"):
            recording.report(
                {"code": one["code"], "message": one["message"], "fix": one["fix"], "grade": "good"}
                for one in progress.request.get("findings", ())
            )

    def _pause(self, stage: str, **facts: Any) -> None:
        """Reads on meanwhile, or the recorder's pings would fill the pipe."""
        failure = None
        while not self._progress.reach(stage, **facts):
            self._progress.await_request()
            try:
                self._channel.receive(0)
            except ProfremoteError as error:
                failure = failure or error
        if failure and stage != "done":
            raise failure

    def _request(self, kind: type[messages.Record]) -> messages.Record:
        order = self._order
        workload = base64.b64decode(order["workload"])
        return kind(
            self._options,
            order["run_id"],
            order["host"],
            order["environment"],
            workload,
            has_controller=True,
        )

    def _archive(self) -> BinaryIO:
        """One file to fetch. It is the login user's: as root, Ansible would load it into memory."""
        descriptor = os.open(self._folder / ARCHIVE, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        if os.geteuid() == 0:
            os.fchown(descriptor, self._order["login"]["uid"], -1)
        return open(descriptor, "wb")
