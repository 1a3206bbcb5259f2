"""Follows a copy of a stack to its thread's start, where the unwind data leaves no doubt."""

from __future__ import annotations

import os
import struct
from array import array
from collections.abc import Sequence

from profremote.recorder.profilers.perf.chains.code import Code
from profremote.recorder.profilers.perf.chains.steps import OUTERMOST, RECORD
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.profilers.perf.stream.call_chains import with_chain_alone
from profremote.recorder.profilers.perf.stream.kernel_symbols import USER_PART
from profremote.recorder.profilers.perf.stream.records import U64, Layout
from profremote.recorder.profilers.perf.stream.spool import NO_STACK_COPY, StackCopy

IS_POSSIBLE = os.uname().machine == "x86_64"
_WITH_COPY = records.REGS_USER | records.STACK_USER
_IN_THE_WAY = records.READ | records.RAW | records.BRANCH_STACK
_MOST_FRAMES = range(1000)
_THREE_REGISTERS = struct.Struct("=3Q")
_ABI_64 = 2


def with_chain(code: Code, pid: int, sample: bytes, layout: Layout) -> tuple[bytes, StackCopy]:
    """The sample with its whole stack in place of its registers and copy, as if the kernel had
    followed frame pointers; or else as it is, and where its copy lies."""
    start = layout.head_size + 8
    (count,) = U64.unpack_from(sample, layout.head_size)
    end = start + 8 * count
    if not layout.sample_type & records.STACK_USER or not (abi := U64.unpack_from(sample, end)[0]):
        return sample, NO_STACK_COPY
    registers = _THREE_REGISTERS.unpack_from(sample, end + 8 + layout.frame_pointer_at)
    first = end + 16 + layout.register_bytes
    last = first + U64.unpack_from(sample, first - 8)[0]
    found = None
    if abi == _ABI_64 and first < last and USER_PART not in sample[start:end]:
        # The last word may be padding, and perf never reads the one before that.
        found = _callers(code, pid, registers, memoryview(sample)[first:last].cast("Q")[:-2])
    if found is None:
        return sample, StackCopy(first, last, registers[1])
    chain = b"".join((sample[start:end], USER_PART, U64.pack(registers[2]), array("Q", found)))
    return with_chain_alone(sample, layout, chain, first - 8), NO_STACK_COPY


def can_follow(layout: Layout) -> bool:
    fields = layout.sample_type
    is_plain = fields & (records.CALLCHAIN | _IN_THE_WAY) == records.CALLCHAIN
    return is_plain and fields & _WITH_COPY in (0, _WITH_COPY)


def _callers(code: Code, pid: int, registers: Sequence[int], words: memoryview) -> list[int] | None:
    """The return addresses, innermost first. `words` begin at rsp."""
    known = code.known_steps(pid).get
    rbp, rsp, address = registers
    found: list[int] = []
    at = 0
    try:
        for _ in _MOST_FRAMES:
            step = known(address) or code.step_at(pid, address)
            if step is RECORD:
                if rbp - rsp < at:
                    break
                at = rbp - rsp + 16
                rbp = words[(at >> 3) - 2]
            else:
                size, pointer_at, pushes_from = step
                if size < 0:
                    return found if step is OUTERMOST else None
                if pointer_at is not None:
                    rbp = words[at + pointer_at >> 3]
                at += size if address & 15 < pushes_from else size + 8
            if at & 7:
                break
            found.append(address := words[(at >> 3) - 1])
            address -= 1
    except IndexError:  # The copy ends.
        pass
    return None
