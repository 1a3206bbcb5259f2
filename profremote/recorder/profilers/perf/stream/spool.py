"""Compressed files of perf records in time order, readable however they were cut off.

Most of a stack copy is the same as in an earlier sample, but too far back for zlib to see, and slow
for it to chew on. So copies are cut into blocks at round addresses, and a block is stored once.
"""

from __future__ import annotations

import errno
import functools
import itertools
import struct
import time
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, NamedTuple

from profremote.units import KB, MB, NS_PER_SECOND

# Time; bytes before and after the stack copy; its blocks; how many of those are new.
_ENTRY = struct.Struct("=QIHHH")
_BLOCK_BYTES = 512
_MOST_BLOCKS = 8192
_BATCH_BYTES = 256 * KB
_MOST_UNWRITTEN_BYTES = MB
_FLUSH_SECONDS = 0.5
_SLACK_SECONDS = 1


class StackCopy(NamedTuple):
    start: int
    end: int
    """Within its record."""
    address: int


NO_STACK_COPY = StackCopy(0, 0, 0)


def spool_path(prefix: Path, name: str, number: int = 0) -> Path:
    """`prefix` is a round's."""
    return prefix.with_name(f"{prefix.name}-{name}{number or ''}.spool")


class SpoolWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._file = path.open("wb", buffering=0)
        # perf's own -z writes unreadable data when a stack holds random bytes.
        self._compressor = zlib.compressobj(1)
        self._numbers: dict[bytes, int] = {}
        self._batch = bytearray()
        self._unwritten = bytearray()
        self._flushed = time.monotonic()

    def add(self, time_ns: int, record: bytes, stack: StackCopy = NO_STACK_COPY) -> None:
        numbers = self._numbers
        if len(numbers) > _MOST_BLOCKS:
            numbers.clear()
        start, end, address = stack if stack.start < stack.end else (len(record), len(record), 0)
        first = min(-address % _BLOCK_BYTES, end - start)
        blocks = _cutter(first, end - start - first).unpack_from(record, start)
        known = len(numbers)
        table = [numbers.setdefault(block, len(numbers)) for block in blocks]
        new = [*itertools.islice(reversed(numbers), len(numbers) - known)][::-1]
        table += map(len, new)
        self._batch += b"".join(
            (
                _ENTRY.pack(time_ns, start, len(record) - end, len(blocks), len(new)),
                struct.pack(f"={len(table)}H", *table),
                record[:start],
                record[end:],
                *new,
            )
        )
        if len(self._batch) >= _BATCH_BYTES:
            self.flush()

    def flush_if_due(self) -> None:
        if self._batch and time.monotonic() - self._flushed >= _FLUSH_SECONDS:
            self.flush()

    def flush(self, most_unwritten: int = _MOST_UNWRITTEN_BYTES) -> None:
        """What a full disk refuses is kept: the recorder soon notices, and makes room."""
        data = self._unwritten
        data += self._compressor.compress(self._batch) + self._compressor.flush(zlib.Z_SYNC_FLUSH)
        self._batch.clear()
        self._flushed = time.monotonic()
        try:
            while data:
                written = self._file.write(data)
                self.size += written
                del data[:written]
        except OSError as error:
            if error.errno != errno.ENOSPC or len(data) > most_unwritten:
                raise

    def close(self) -> None:
        with self._file:
            self.flush(most_unwritten=0)
            self._numbers.clear()


@functools.lru_cache(maxsize=512)
def _cutter(first: int, rest: int) -> struct.Struct:
    """Cuts off so many bytes, and the rest into blocks."""
    whole, last = divmod(rest, _BLOCK_BYTES)
    return struct.Struct(
        "".join(f"{size}s" for size in (first, *[_BLOCK_BYTES] * whole, last) if size)
    )


class RollingSpool:
    """Samples in a row of numbered files beside `path`, of which the old ones are removed."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.dropping = True
        self.dropped = 0
        self._path = path
        self._kept_ns = int((seconds + _SLACK_SECONDS) * NS_PER_SECOND)
        self._parts: deque[_Part] = deque()

    @property
    def size(self) -> int:
        return sum(part.spool.size for part in tuple(self._parts))

    def add(self, time_ns: int, record: bytes, stack: StackCopy) -> None:
        parts = self._parts
        if not parts or (self.dropping and time_ns - parts[-1].first_ns > self._kept_ns // 4):
            self.close()
            path = self._path.with_name(f"{self._path.name}.{time_ns:020}")
            parts.append(_Part(SpoolWriter(path), time_ns))
            while len(parts) > 1 and parts[0].last_ns < time_ns - self._kept_ns:
                self.dropped += parts[0].count
                parts.popleft().spool.path.unlink()
        parts[-1].spool.add(time_ns, record, stack)
        parts[-1].spool.flush_if_due()
        parts[-1].last_ns, parts[-1].count = time_ns, parts[-1].count + 1

    def close(self) -> None:
        if self._parts:
            self._parts[-1].spool.close()

    @staticmethod
    def files(path: Path) -> list[Path]:
        return sorted(path.parent.glob(f"{path.name}.*"))


@dataclass
class _Part:
    spool: SpoolWriter
    first_ns: int
    last_ns: int = 0
    count: int = 0


def read_spool(
    path: Path, await_end: Callable[[], bool] = lambda: True
) -> Iterator[tuple[int, bytes]]:
    """Each record with its time, which is 0 for those that describe the state at the start.

    For a spool that is being written, `await_end` waits a while, and tells whether it is complete.
    """
    blocks: list[bytes] = []
    data, at = b"", 0
    for more in _inflated(path, await_end):
        data, at = data[at:] + more, 0
        while at + _ENTRY.size <= len(data):
            time_ns, before, after, used, new = _ENTRY.unpack_from(data, at)
            head = at + _ENTRY.size + 2 * (used + new)
            if head > len(data):
                break
            if not used and head + before + after <= len(data):
                at = head + before + after
                yield time_ns, data[head:at]
                continue
            table = struct.unpack_from(f"={used + new}H", data, at + _ENTRY.size)
            if head + before + after + sum(table[used:]) > len(data):
                break
            if len(blocks) > _MOST_BLOCKS:
                blocks.clear()
            tail = head + before
            at = tail + after
            for size in table[used:]:
                blocks.append(data[at : at + size])
                at += size
            stack = map(blocks.__getitem__, table[:used])
            yield time_ns, b"".join((data[head:tail], *stack, data[tail : tail + after]))


def _inflated(path: Path, await_end: Callable[[], bool]) -> Iterator[bytes]:
    decompressor = zlib.decompressobj()
    with path.open("rb") as file:
        is_complete = False
        while True:
            packed = decompressor.unconsumed_tail or file.read(_BATCH_BYTES // 4)
            if more := decompressor.decompress(packed, _BATCH_BYTES):
                yield more
            elif not packed:
                if is_complete:
                    return
                is_complete = await_end()
