"""Taking a result from the recorder that keeps it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from profremote.contract.client.channel import Channel
from profremote.contract.messages import (
    Digested,
    DigestResult,
    Done,
    File,
    RemoveResult,
    Result,
    SendResult,
)
from profremote.errors import ProfremoteError

_STALL_SECONDS = 300.0


def pieces_of(result: Result, channel: Channel, work_dir: str) -> Iterator[File]:
    channel.send(SendResult(work_dir, result.run_id, result.summary["host"]))
    yield from (one for one in channel.until(Done, _STALL_SECONDS) if isinstance(one, File))


def digest_of(result: Result, channel: Channel, work_dir: str, hosts: int) -> bytes:
    """Empty if the host gives none. Its files hold all that is needed to make one."""
    with contextlib.suppress(ProfremoteError):
        order = DigestResult(work_dir, result.run_id, result.summary["host"], hosts)
        return channel.request(order, Digested, _STALL_SECONDS).payload
    return b""


def remove_from_host(result: Result, channel: Channel, work_dir: str) -> None:
    with contextlib.suppress(ProfremoteError):  # We have it; the host's copy expires in any case.
        order = RemoveResult(work_dir, result.run_id, result.summary["host"])
        channel.request(order, Done, _STALL_SECONDS)
