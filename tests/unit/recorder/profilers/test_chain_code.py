"""Which code a process has at which address, as its mappings come in."""

import struct
import time

from profremote.recorder.profilers.perf.chains.code import Code
from profremote.recorder.profilers.perf.stream import records
from profremote.recorder.target.binaries import Binaries

PID, PROGRAM, PLUG_IN = 10, 0x400000, 0x7F0000000000


def load(code, start, name):
    body = struct.pack("=IIQQQ32x16s", PID, PID, start, 4096, 0, name.encode())
    record = records.HEADER.pack(records.MMAP2, 0, 8 + len(body)) + body
    code.note(records.MMAP2, PID, time.monotonic_ns(), record)


def test_libraries_that_come_and_go_leave_the_program_known(tmp_path):
    code = Code(Binaries(time.time(), False, tmp_path))
    load(code, PROGRAM, "/bin/server")
    for number in range(2500):
        load(code, PLUG_IN, f"/lib/{number}.so")
        assert code.module_at(PID, PLUG_IN) == f"{number}.so"
    assert code.module_at(PID, PROGRAM) == "server"
