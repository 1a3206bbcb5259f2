"""Finds a stack from the kernel's chain of frame pointers and the top of the stack.

The chain alone lacks the caller of each function that has no frame record at that moment: a leaf,
a prologue, a PLT stub, the C library's assembly. So the unwind data is followed through the copy,
and the chain is believed only from a frame, and for as long, as that data says the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from profremote.recorder.profilers.perf.chains.code import Code
from profremote.recorder.profilers.perf.chains.steps import (
    OUTERMOST,
    RECORD,
    SIGNAL,
    UNKNOWN,
    Step,
)
from profremote.recorder.profilers.perf.stream.records import U64

_SIGNAL_CONTEXT = (120, 160, 168)  # Where a ucontext_t has rbp, rsp and rip.
_AT_ENTRY = Step(8)


class Top(NamedTuple):
    """The user's registers, and the stack from `rsp` on."""

    rbp: int
    rsp: int
    rip: int
    stack: bytes

    def word(self, address: int) -> int:
        if not 0 <= address - self.rsp <= len(self.stack) - U64.size:
            raise IndexError(address)
        return int(U64.unpack_from(self.stack, address - self.rsp)[0])

    def chain(self, most: int) -> list[int]:
        """The return addresses that the kernel would find, as far as the copy has them."""
        found: list[int] = []
        record = self.rbp
        while len(found) < most and 0 <= record - self.rsp <= len(self.stack) - 2 * U64.size:
            found.append(self.word(record + U64.size))
            record = self.word(record)
        return found


def without_probe_s_caller(code: Code, pid: int, top: Top, chain: Sequence[int]) -> Sequence[int]:
    """In the handler of a uprobe on a function's entry, newer kernels begin the chain with the
    word at rsp, which no frame record has. Only the copy can tell that from a recursion."""
    if not chain or top.stack[: U64.size] != U64.pack(chain[0]):
        return chain
    copied = top.chain(len(chain))
    is_recursion = copied and copied == list(chain[: len(copied)])
    return chain if is_recursion or code.step_at(pid, top.rip) != _AT_ENTRY else chain[1:]


def walk(code: Code, pid: int, top: Top, chain: Sequence[int]) -> tuple[list[int], bool]:
    """The frames, innermost first, and whether they reach the thread's start. As in the kernel's
    chains, all but the first are one past an address in their function."""
    known = code.known_steps(pid)
    rbp, rsp, rip, _ = top
    frames, longest = [rip], [rip]
    link, passed = rbp, 0  # The record that has `chain[passed]`.
    try:
        while len(frames) <= len(top.stack) // U64.size + 1:
            step = known.get(rip) or code.step_at(pid, rip)
            if step is OUTERMOST:
                return frames, True
            if step is UNKNOWN:
                # The call that returns from a signal is the last instruction of its function.
                if len(frames) > 1 or code.step_at(pid, rip - 1) is not SIGNAL:
                    break
                step = SIGNAL
            if step is SIGNAL:
                rbp, rsp, rip = (top.word(rsp + at) for at in _SIGNAL_CONTEXT)
                frames.append(rip + 1)
                continue
            if step is RECORD:
                if rbp == link:
                    longest = frames.copy()
                    for address in chain[passed:]:
                        longest.append(address)
                        outer = known.get(address - 1) or code.step_at(pid, address - 1)
                        if outer is OUTERMOST:
                            return longest, True
                        if outer is not RECORD:
                            break
                    link, passed = top.word(link), passed + 1
                rbp, rsp = top.word(rbp), rbp + 2 * U64.size
            else:
                rbp = rbp if step.pointer_at is None else top.word(rsp + step.pointer_at)
                rsp += step.size + U64.size * (rip % 16 >= step.pushes_from)
            frames.append(top.word(rsp - U64.size))
            rip = frames[-1] - 1
    except IndexError:
        pass
    return max(frames, longest, key=len), False
