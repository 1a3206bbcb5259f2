"""A host's digest that is made on the controller, as it passes between our own processes."""

from __future__ import annotations

import contextlib
import pickle
import sys
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from profremote.profile.bulk import collection_paused
from profremote.profile.digest.reading import Reading, read
from profremote.profile.functions import renumbered
from profremote.profile.model import Table
from profremote.units import MB

MAX_PROFILE_BYTES = 64 * MB
"""Unpacked. One host's oversized profile must not exhaust the memory that the page needs."""


@collection_paused()
def read_packed(folder: str, host: str, hosts: int, user_space: bool = False) -> bytes:
    """For `unpacked`. It is never stored with a run, and never comes from a host."""
    reading = read(Path(folder), MAX_PROFILE_BYTES, host, hosts, user_space)
    return zlib.compress(pickle.dumps(reading, pickle.HIGHEST_PROTOCOL), 1)


def unpacked(packed: bytes) -> Reading | None:
    """None for a profile that is damaged or too large."""
    reading: Reading | None = pickle.loads(zlib.decompress(packed))
    return reading


def sharing(reading: Reading, known: dict[Any, Any]) -> Reading:
    """Unpacking makes an object for each use of a key or a number. This keeps one of each."""
    if not (digest := reading.digest):
        return reading
    numbers = list(range(len(digest.overview.frames)))
    stacks = Table(renumbered(stack, numbers) for stack in digest.overview.stacks)
    tables = {
        name: dict(zip(map(known.setdefault, table, table), table.values(), strict=True))
        for name, table in digest.shares._asdict().items()
        if isinstance(table, Mapping)
    }
    shares = digest.shares._replace(**tables)  # type: ignore[arg-type]
    overview = replace(digest.overview, stacks=stacks)
    return reading._replace(digest=digest._replace(shares=shares, overview=overview))


def serve() -> None:
    """A worker of `Digests`. It ends with its input, and so with the controller."""
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(read_packed(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
