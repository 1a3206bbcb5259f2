"""The way from an address to its caller, against readelf's account of the C library."""

import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from profremote.recorder.profilers.perf.chains.steps import (
    OUTERMOST,
    RECORD,
    SIGNAL,
    UNKNOWN,
    Step,
    Steps,
)
from profremote.symbols.elf.file import ElfFile

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")
pytestmark = pytest.mark.skipif(
    os.uname().machine != "x86_64" or not LIBC.exists(), reason="it reads x86-64's C library"
)


@pytest.fixture(scope="module")
def rows():
    """By address: the frame, and the rules of rbp and of the return address."""
    text = subprocess.run(["readelf", "-wNF", LIBC], capture_output=True, text=True).stdout
    found = {}
    for end, table in re.findall(r"FDE .*\.\.(\w+)\n((?:.+\n)+)", text):
        names, *lines = (re.sub(r" \(\w+\)", "", line).split() for line in table.splitlines())
        for row in (dict(zip(names, line, strict=True)) for line in lines):
            if int(row["LOC"], 16) < int(end, 16):
                found[int(row["LOC"], 16)] = row["CFA"], row.get("rbp", "u"), row["ra"]
    return found


def test_each_step_is_readelf_s(rows):
    file = ElfFile(LIBC)
    steps, seen = Steps(file), set()
    for address, (frame, pointer, caller) in rows.items():
        step = steps.at(file.offset_of(address))
        if caller == "u":
            expected = OUTERMOST
        elif frame == "exp":
            seen.add(step)
            continue
        elif (frame, pointer, caller) == ("rbp+16", "c-16", "c-8"):
            expected = RECORD
        elif frame.startswith("rsp+") and caller == "c-8" and re.match("u|c-", pointer):
            size = int(frame[3:])
            place = -1 if pointer == "u" else size + int(pointer[1:])
            expected = Step(size, place if place >= 0 else None)
            if place < 0 and pointer != "u" and step is UNKNOWN:  # In the red zone.
                continue
        else:
            expected = UNKNOWN
        assert step == expected or frame == "rsp+0", hex(address)
        seen.add(step)
    assert {RECORD, OUTERMOST, SIGNAL, UNKNOWN, Step(8), Step(8, None, 11), Step(16, 0)} <= seen


def test_damaged_unwind_data_gives_steps_and_no_error(rows):
    file, chance = ElfFile(LIBC), random.Random(1)
    frames, content = file.section(".eh_frame"), bytearray(LIBC.read_bytes())
    for _ in range(frames.size // 30):
        content[frames.offset + chance.randrange(frames.size)] = chance.randrange(256)
    steps = Steps(ElfFile(LIBC, bytes(content)))
    found = {steps.at(file.offset_of(address)) for address in chance.sample(sorted(rows), 2000)}
    assert UNKNOWN in found
    assert len(found) > 5
