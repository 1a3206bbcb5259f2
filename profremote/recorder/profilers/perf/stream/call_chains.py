"""Moves each return address of a sample's call chain back into its call instruction.

After a call that never returns comes the next function, and after any call perhaps the next line.
perf sees to this where it unwinds a stack copy, with libunwind and with libdw, and branch records
hold the calls themselves. It leaves the kernel's chains and those of frame pointers as they are.
"""

from __future__ import annotations

import functools

from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.records import HEADER, U64, Layout

_FIRST_MARKER = (1 << 64) - 4095  # These begin the kernel's part, and the user's.
_NO_REGISTERS_NOR_COPY = bytes(16)


def within_calls(sample: bytes, layout: Layout) -> bytes:
    if not layout.sample_type & records.CALLCHAIN:
        return sample
    start = layout.head_size + U64.size
    end = start + U64.size * U64.unpack_from(sample, layout.head_size)[0]
    if end - start <= 2 * U64.size:
        return sample
    return b"".join((sample[:start], moved(sample[start:end]), sample[end:]))


def with_chain_alone(sample: bytes, layout: Layout, chain: bytes, size_at: int) -> bytes:
    """With this chain in place of its own, its registers and its copy, whose size is at `size_at`.
    After a copy comes how much of it is used, but not after an empty one."""
    (size,) = U64.unpack_from(sample, size_at)
    rest = sample[size_at + 8 + (size and size + 8) :]
    head = sample[HEADER.size : layout.head_size]
    body = b"".join((head, U64.pack(len(chain) // 8), chain, _NO_REGISTERS_NOR_COPY, rest))
    kind, flags, _ = HEADER.unpack_from(sample)
    return HEADER.pack(kind, flags, HEADER.size + len(body)) + body


@functools.lru_cache(maxsize=4096)
def moved(chain: bytes) -> bytes:
    entries = memoryview(bytearray(chain)).cast("Q")
    was_interrupted = True
    for index, address in enumerate(entries):
        is_marker = address >= _FIRST_MARKER
        if address and not (is_marker or was_interrupted):
            entries[index] = address - 1
        was_interrupted = is_marker
    return entries.tobytes()
