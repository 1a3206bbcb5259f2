"""As much of `.eh_frame` as tells where a function starts, and what its frame is like.

It is our own because a host may have no library for this, and perf's unwinders give only whole
stacks: they do not say which code has rules, nor why a stack ends.
"""

from __future__ import annotations

import struct
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Callable, NamedTuple

from profremote.units import KB

_PC_RELATIVE = 0x10
_INDEX_ENCODING = 0x3B  # Signed 4-byte offsets from the index, which every linker writes.
_FIXED_WIDTH = {2: "H", 3: "I", 4: "Q", 10: "h", 11: "i", 12: "q"}
_ULEB, _SLEB = 1, 9
_OWN_BYTE_ORDER = "<" if sys.byteorder == "little" else ">"
_MOST_RECORD_BYTES = 128 * KB  # Each byte can be a rule, and a recording may be waiting.

_ADVANCE, _OFFSET, _RESTORE = 1, 2, 3  # In the top two bits of an instruction.
_SET_LOCATION, _RESTORE_EXTENDED, _UNDEFINED, _REMEMBER, _RECALL = 0x01, 0x06, 0x07, 0x0A, 0x0B
_FRAME_AT, _FRAME_REGISTER, _FRAME_OFFSET = 0x0C, 0x0D, 0x0E
_FRAME_COMPUTED = (0x0F, 0x12, 0x13)
_ADVANCE_BY = {0x02: "B", 0x03: "H", 0x04: "I"}
# The operands of the other instructions: r is a register that gets a rule, n a number, b a block.
_OPERANDS = {
    **dict.fromkeys((0x00, 0x2C, 0x2D), ""),
    **dict.fromkeys((0x06, 0x07, 0x08), "r"),
    **dict.fromkeys((0x05, 0x09, 0x11, 0x14, 0x15, 0x2F), "rn"),
    **dict.fromkeys((0x10, 0x16), "rb"),
    **dict.fromkeys((0x13, 0x2E), "n"),
    0x12: "nn",
    0x0F: "b",
}
_UNREADABLE = (struct.error, LookupError, ValueError)


class _Cursor:
    def __init__(self, data: bytes, address: int, byte_order: str, word_size: int) -> None:
        self.data = data
        self.address = address
        self.at = 0
        self._byte_order = byte_order
        self._word = "Q" if word_size == 8 else "I"

    def fixed(self, kind: str) -> int:
        layout = self._byte_order + kind
        value: int = struct.unpack_from(layout, self.data, self.at)[0]
        self.at += struct.calcsize(layout)
        return value

    def leb128(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed("B")
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise ValueError("endless number")

    def pointer(self, encoding: int) -> int:
        base = self.address + self.at if encoding & 0x70 == _PC_RELATIVE else 0
        form = encoding & 0x0F
        if form in (_ULEB, _SLEB):
            return base + self.leb128(form == _SLEB)
        return base + self.fixed(_FIXED_WIDTH[form] if form else self._word)

    def block(self) -> bytes:
        size = self.leb128()
        self.at += size
        return self.data[self.at - size : self.at]


class FrameRule(NamedTuple):
    """The caller's frame begins at `offset` from `register`; -1 if it takes more to tell."""

    register: int = -1
    offset: int = 0
    no_caller: bool = False
    return_at: int | None = 0
    watched_at: int | None = 0
    """From the caller's frame, where the return address and the watched register were saved; 0
    if they were not, None if it takes more to tell."""
    expression: bytes = b""
    """What it takes to find the caller's frame. These three are only for one who watches."""


class _Common(NamedTuple):
    """A CIE: what the entries of many functions share."""

    code_alignment: int
    data_alignment: int
    return_register: int
    pointer_encoding: int
    augmented: bool
    instructions: bytes


class _Function(NamedTuple):
    """An FDE, with the cursor at its instructions."""

    start: int
    end: int
    common: _Common
    cursor: _Cursor


class UnwindTable:
    """Data that cannot be understood counts as none: it must never fail a recording."""

    def __init__(self, read: Callable[[int, int], bytes], byte_order: str, word_size: int) -> None:
        """`read` takes an address and a size."""
        self._read = read
        self._byte_order = byte_order
        self._word_size = word_size
        self._base = 0
        self._starts: Sequence[int] = ()
        self._entries: Sequence[int] = ()
        self._commons: dict[int, _Common] = {}

    def use_index(self, address: int, size: int) -> bool:
        """Finds functions through `.eh_frame_hdr`, if that has a search table."""
        cursor = self._cursor(self._read(address, size), address)
        try:
            version, frames_encoding, count_encoding, encoding = [
                cursor.fixed("B") for _ in range(4)
            ]
            if version != 1 or encoding != _INDEX_ENCODING:
                return False
            cursor.pointer(frames_encoding)
            count = cursor.pointer(count_encoding)
            pairs = array("i", cursor.data[cursor.at : cursor.at + 8 * count])
        except _UNREADABLE:
            return False
        if len(pairs) != 2 * count:
            return False
        if self._byte_order != _OWN_BYTE_ORDER:
            pairs.byteswap()
        self._base, self._starts, self._entries = address, pairs[::2], pairs[1::2]
        return True

    def scan(self, address: int, size: int) -> bool:
        """Finds functions by reading all of `.eh_frame`."""
        found = []
        cursor = self._cursor(self._read(address, size), address)
        try:
            while (at := cursor.at) < size and (length := cursor.fixed("I")):
                if back := cursor.fixed("I"):
                    common = self._common(address + at + 4 - back)
                    found.append((cursor.pointer(common.pointer_encoding), address + at))
                cursor.at = at + 4 + length
        except _UNREADABLE:
            return False
        if found:
            self._starts, self._entries = zip(*sorted(found))
        return bool(found)

    def entries(self) -> list[tuple[int, int]]:
        """The start of each function, and the address of its entry."""
        return [(self._base + at, self._base + to) for at, to in zip(self._starts, self._entries)]

    def function_start(self, address: int) -> int | None:
        function = self._covering(address)
        return function.start if function else None

    def function_starts(self, addresses: Iterable[int]) -> dict[int, int]:
        """For those that lie in a function. Each function's entry is read once."""
        starts = {}
        function = None
        for address in sorted(addresses):
            if function is None or address >= function.end:
                function = self._covering(address)
            if function:
                starts[address] = function.start
        return starts

    def has_no_caller(self, address: int) -> bool | None:
        """Whether the return address is undefined at `address`."""
        rule = self.rule_at(address)
        return rule and rule.no_caller

    def rule_at(self, address: int) -> FrameRule | None:
        in_force = [rule for location, rule in self._rules_around(address) if location <= address]
        return in_force[-1] if in_force else None

    def may_return(self, address: int) -> bool:
        """Whether the function at `address` ever takes down the frame that it sets up."""
        rules = [rule for _, rule in self._rules_around(address)]
        on_entry = [rule == rules[0] for rule in rules]
        return any(after and not before for before, after in zip(on_entry, on_entry[1:]))

    def function_rules(self, address: int, watched: int) -> tuple[dict[int, FrameRule], int]:
        """Those of the function at `address`, by where they take effect, and its end."""
        function = self._covering(address)
        return (dict(self._rules_of(function, watched)), function.end) if function else ({}, 0)

    def _rules_around(self, address: int) -> list[tuple[int, FrameRule]]:
        function = self._covering(address)
        return self._rules_of(function, None) if function else []

    def _rules_of(self, function: _Function, watched: int | None) -> list[tuple[int, FrameRule]]:
        common = function.common
        try:
            shared = self._cursor(common.instructions, 0)
            *_, (_, first) = _rules(shared, common, 0, FrameRule(), watched)
            return list(_rules(function.cursor, common, function.start, first, watched))
        except _UNREADABLE:
            return []

    def _covering(self, address: int) -> _Function | None:
        position = bisect_right(self._starts, address - self._base) - 1
        if position < 0:
            return None
        try:
            function = self._function(self._base + self._entries[position])
        except _UNREADABLE:
            return None
        return function if function.start <= address < function.end else None

    def _cursor(self, data: bytes, address: int) -> _Cursor:
        return _Cursor(data, address, self._byte_order, self._word_size)

    def _record(self, address: int) -> _Cursor:
        size = self._cursor(self._read(address, 4), address).fixed("I")
        if size > _MOST_RECORD_BYTES:
            raise ValueError("too long")
        return self._cursor(self._read(address + 4, size) if size else b"", address + 4)

    def _common(self, address: int) -> _Common:
        if address not in self._commons:
            self._commons[address] = _read_common(self._record(address))
        return self._commons[address]

    def _function(self, address: int) -> _Function:
        cursor = self._record(address)
        common = self._common(cursor.address - cursor.fixed("I"))
        start = cursor.pointer(common.pointer_encoding)
        size = cursor.pointer(common.pointer_encoding & 0x0F)
        if common.augmented:
            cursor.block()
        return _Function(start, start + size, common, cursor)


def _read_common(cursor: _Cursor) -> _Common:
    if cursor.fixed("I"):
        raise ValueError("not a CIE")
    version = cursor.fixed("B")
    augmentation = cursor.data[cursor.at : cursor.data.index(0, cursor.at)]
    cursor.at += len(augmentation) + 1
    code_alignment = cursor.leb128()
    data_alignment = cursor.leb128(signed=True)
    return_register = cursor.fixed("B") if version == 1 else cursor.leb128()
    encoding = 0
    if augmented := augmentation.startswith(b"z"):
        size = cursor.leb128()
        end = cursor.at + size
        for letter in augmentation.decode("ascii"):
            if letter == "R":
                encoding = cursor.fixed("B")
            elif letter == "L":
                cursor.fixed("B")
            elif letter == "P":
                cursor.pointer(cursor.fixed("B"))
        cursor.at = end
    rest = cursor.data[cursor.at :]
    return _Common(code_alignment, data_alignment, return_register, encoding, augmented, rest)


def _rules(
    cursor: _Cursor, common: _Common, location: int, first: FrameRule, watched: int | None
) -> Iterator[tuple[int, FrameRule]]:
    """Runs the instructions: where each rule takes effect. Of the registers' own rules, only those
    of the return address and of the `watched` one are minded."""
    rule = first
    remembered = []
    yield location, rule
    while cursor.at < len(cursor.data):
        code = cursor.fixed("B")
        kind, operand = code >> 6, code & 0x3F
        register = place = None
        if kind == _ADVANCE:
            location += operand * common.code_alignment
        elif kind == _OFFSET:
            register, place = operand, cursor.leb128() * common.data_alignment or None
        elif kind == _RESTORE:
            register, code = operand, _RESTORE_EXTENDED
        elif code in _ADVANCE_BY:
            location += cursor.fixed(_ADVANCE_BY[code]) * common.code_alignment
        elif code == _SET_LOCATION:
            location = cursor.pointer(common.pointer_encoding)
        elif code == _REMEMBER:
            remembered.append(rule)
        elif code == _RECALL:
            rule = remembered.pop()
        elif code == _FRAME_AT:
            rule = rule._replace(register=cursor.leb128(), offset=cursor.leb128())
        elif code == _FRAME_REGISTER:
            rule = rule._replace(register=cursor.leb128())
        elif code == _FRAME_OFFSET:
            rule = rule._replace(offset=cursor.leb128())
        else:
            rule = rule._replace(register=-1, expression=b"") if code in _FRAME_COMPUTED else rule
            for letter in _OPERANDS[code]:
                if letter == "b":
                    block = cursor.block()
                    if watched is not None and code in _FRAME_COMPUTED:
                        rule = rule._replace(expression=block)
                elif letter == "r":
                    register = cursor.leb128()
                else:
                    cursor.leb128()
        restored = code == _RESTORE_EXTENDED
        if register == common.return_register:
            rule = rule._replace(no_caller=first.no_caller if restored else code == _UNDEFINED)
            if watched is not None:
                rule = rule._replace(return_at=first.return_at if restored else place)
        elif register is not None and register == watched:
            rule = rule._replace(watched_at=first.watched_at if restored else place)
        yield location, rule
