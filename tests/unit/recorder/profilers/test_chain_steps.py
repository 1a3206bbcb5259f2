"""The way from an address to its caller, against readelf's account of the C library."""

import os
import random
import re
import struct
import subprocess
import tracemalloc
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
from profremote.units import MB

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


def test_a_file_that_is_overwritten_gives_no_steps_of_the_new_build(tmp_path):
    def build(name, frame_bytes):
        source = f"int use(char *); int hold(void) {{ char it[{frame_bytes}]; return use(it); }}"
        words = ["gcc", "-O1", "-fomit-frame-pointer", "-shared", "-xc", "-", "-o", tmp_path / name]
        subprocess.run(words, input=source, text=True, check=True)
        return tmp_path / name

    old, new = build("old.so", 256), build("new.so", 512)
    file = ElfFile(old)
    start, _ = file.unwind_table.entries()[-1]
    within = file.offset_of(start) + 8
    steps = Steps(file)
    assert 256 < Steps(file).at(within).size < 512 < Steps(ElfFile(new)).at(within).size

    old.rename(tmp_path / "renamed.so")
    assert steps.at(file.offset_of(file.unwind_table.entries()[0][0])) is not UNKNOWN
    subprocess.run(["cp", "-p", new, tmp_path / "renamed.so"], check=True)
    assert steps.at(within) is UNKNOWN


def test_an_entry_that_claims_much_of_the_file_is_not_read():
    file = ElfFile(LIBC)
    start, entry = file.unwind_table.entries()[100]
    content = bytearray(LIBC.read_bytes())
    at, size = file.offset_of(entry), 4 * MB
    struct.pack_into("I", content, at, size)
    content[at + 17 :] = bytes(size)  # Instructions that do nothing.
    damaged = ElfFile(LIBC, bytes(content))
    damaged.sections = file.sections
    assert Steps(damaged).at(file.offset_of(start)) is UNKNOWN


def test_the_index_takes_no_more_memory_than_in_the_file():
    file = ElfFile(LIBC)
    size = file.section(".eh_frame_hdr").size
    tracemalloc.start()
    try:
        assert file.unwind_table
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 2 * size


def test_without_the_index_the_same_functions_are_found():
    file = ElfFile(LIBC)
    scanned = ElfFile(LIBC)
    scanned.segments = file.loads
    assert scanned.unwind_table.entries() == file.unwind_table.entries()
