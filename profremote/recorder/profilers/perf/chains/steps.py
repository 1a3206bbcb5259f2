"""What a file's unwind data says of the way from an address to its caller, on x86-64."""

from __future__ import annotations

import contextlib
import threading
from bisect import bisect_right
from typing import NamedTuple

from profremote.symbols.elf.file import EM_X86_64, ElfError, ElfFile
from profremote.symbols.elf.unwind import FrameRule
from profremote.units import KB

RBP, _RSP = 6, 7
# rsp + 8, and 8 more from so far into an entry of 16 bytes as the literal in the middle says.
_PLT_BEFORE, _PLT_AFTER, _LITERAL_0 = bytes.fromhex("770880003f1a"), bytes.fromhex("2a332422"), 0x30
_SIGNAL_FRAME = bytes.fromhex("77a00106")  # What lies at rsp + 160.
_MOST_SCANNED_BYTES = 256 * KB


class Step(NamedTuple):
    """For a function without a frame record: how far above rsp its caller's stack begins, and
    how far above rsp it has put rbp, if it has. The constants below stand for the other ways."""

    size: int
    pointer_at: int | None = None
    pushes_from: int = 16
    """In a PLT, the place in an entry from which there is one more word."""


RECORD, OUTERMOST, SIGNAL, UNKNOWN = (Step(-number) for number in range(1, 5))


class Steps:
    """Of one file. Each function is read once."""

    def __init__(self, file: ElfFile) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._starts: list[int] = []
        self._functions: list[tuple[int, list[int], list[Step]]] = []
        """For each start: the end, where each step takes effect, and the steps."""
        frames = file.section(".eh_frame")
        # Without an index all of it has to be read, and perf's buffers would not last.
        is_quick = file.section(".eh_frame_hdr") or (frames and frames.size < _MOST_SCANNED_BYTES)
        self._table = file.unwind_table if is_quick and file.machine == EM_X86_64 else None

    def at(self, offset: int) -> Step:
        with self._lock, contextlib.suppress(ElfError, OSError):
            if (address := self._file.address_of(offset)) is not None:
                return self._at_address(address)
        return UNKNOWN

    def _at_address(self, address: int) -> Step:
        index = bisect_right(self._starts, address) - 1
        if index < 0 or address >= self._functions[index][0]:
            rules, end = self._table.function_rules(address, RBP) if self._table else ({}, 0)
            places = list(rules)
            if not places or places != sorted(places) or self._file.was_overwritten:
                return UNKNOWN
            deepest = max(rule.offset for rule in rules.values())
            index = bisect_right(self._starts, places[0])
            self._starts.insert(index, places[0])
            self._functions.insert(
                index, (end, places, [_step(r, deepest) for r in rules.values()])
            )
        _, places, steps = self._functions[index]
        return steps[bisect_right(places, address) - 1]


def _step(rule: FrameRule, deepest: int) -> Step:
    """`deepest` is the most that the function is known to push."""
    if rule.no_caller:
        return OUTERMOST
    if rule.register == -1 and rule.expression == _SIGNAL_FRAME:
        return SIGNAL
    if rule.return_at != -8 or rule.watched_at is None:
        return UNKNOWN
    if (rule.register, rule.offset, rule.watched_at) == (RBP, 16, -16):
        return RECORD
    if rule.register == _RSP and rule.offset > 0:
        if rule.watched_at and rule.offset + rule.watched_at >= 0:
            return Step(rule.offset, rule.offset + rule.watched_at)
        # GCC does not note that it has popped rbp. If never pushed, it is in the red zone.
        return Step(rule.offset) if deepest + rule.watched_at >= 0 else UNKNOWN
    text = rule.expression
    if (
        rule.register == -1
        and not rule.watched_at
        and text[:6] + text[7:] == _PLT_BEFORE + _PLT_AFTER
    ):
        return Step(8, None, text[6] - _LITERAL_0)
    return UNKNOWN
