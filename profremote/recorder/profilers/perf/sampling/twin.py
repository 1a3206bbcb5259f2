"""Switches between perf's event and a twin of it that follows frame pointers.

perf cannot ask for both the chain and a copy of the stack, though the kernel gives them. So we open
the twin ourselves, and have it write to perf's buffers, which perf passes on unread.
"""

from __future__ import annotations

import contextlib
import os
import struct
import time

from profremote.contract.options import Options
from profremote.recorder.profilers.perf import syscalls
from profremote.recorder.profilers.perf.chains.choice import TOP_BYTES, Chains
from profremote.recorder.profilers.perf.chains.code import Code
from profremote.recorder.profilers.perf.events import Event
from profremote.recorder.profilers.perf.sampling.dials import LivePeriod
from profremote.recorder.profilers.perf.sampling.pace import BURST, MIDDLE, Pace
from profremote.recorder.profilers.perf.sampling.process import PerfProcess
from profremote.recorder.profilers.perf.sampling.rings import online_cpus
from profremote.recorder.profilers.perf.stream.records import U64, Layout
from profremote.system import procfs

_FLAGS_AT, _STACK_BYTES_AT = 40, 88
_TELLS_OF_PROCESSES = sum(1 << bit for bit in (8, 9, 13, 23))
_NO_USER_CHAIN = 1 << 22


def may_follow_frame_pointers(options: Options, event: Event) -> bool:
    """On aarch64 the unwind data does not tell who keeps them."""
    is_free = not (options.call_graph or options.keep_raw or options.measuring.extension)
    return is_free and event.is_clock and os.uname().machine == "x86_64"


class TwinDial(LivePeriod):
    def __init__(self, event: Event, first_rate: int, pace: Pace, code: Code) -> None:
        super().__init__(event, True, first_rate)
        self._pace = pace
        self._code = code
        self.chains: Chains | None = None
        self._resting: list[int] = []
        """The ids of the events that are off: at first the twins, once they are open."""
        self._is_twin_on = False

    @property
    def needs_watching(self) -> bool:
        return self._is_twin_on

    def connect(self, perf: PerfProcess) -> None:
        super().connect(perf)
        self._layout, *others = perf.sampling_layouts()
        # perf leaves that to a dummy event, which stays on.
        tells = U64.unpack_from(self._layout.as_opened, _FLAGS_AT)[0] & _TELLS_OF_PROCESSES
        if self._layout.id_field and not (others or tells):
            self.chains = Chains(self._layout, self._code)

    def _jitter(self) -> None:
        if chains := self.chains:
            # The first rates are for work that is soon over, and leave no time for a trial.
            chains.may_try = not (self._pace.is_fast and self._pace.stages[0] in (BURST, MIDDLE))
            if chains.suffice != self._is_twin_on:
                self._swap()
        super()._jitter()

    def _swap(self) -> None:
        assert self._borrowed
        if not self._resting:
            try:
                self._resting = self._open_twins()
            except OSError:
                self._borrowed.disown()
                self.chains = None
                return
        for old, new in zip(list(self._drawn_at), self._resting):
            self._draw(new, self.rate)
            time_ns = time.monotonic_ns()
            self._borrowed.switch(old, False)
            self._borrowed.switch(new, True)
            self._scale.note_relief(old, new, time_ns, self._borrowed.count(old))
        resting = [one for one in self._drawn_at if one not in self._resting]
        for old in resting:
            del self._drawn_at[old]
        self._resting, self._is_twin_on = resting, not self._is_twin_on

    def _open_twins(self) -> list[int]:
        """The kernel refuses to pair events of different CPUs."""
        assert self._borrowed
        ids, cpus = self._layout.ids, list(online_cpus())
        cgroup = self._perf.placement.scope.cgroup
        if len(ids) != len(cpus):
            raise OSError("a CPU has come or gone")
        twins = []
        with contextlib.ExitStack() as opened:
            place = os.open(_folder_of(cgroup), os.O_RDONLY) if cgroup else -1
            if cgroup:
                opened.callback(os.close, place)
            for event_id, cpu in zip(ids, cpus):
                event = syscalls.open_described(
                    _twin(self._layout), place, cpu, in_cgroup=bool(cgroup)
                )
                try:
                    twins.append(self._borrowed.adopt(event, beside=event_id))
                finally:
                    os.close(event)
                self._perf.sieve.expect(twins[-1], like=event_id)
        return twins


def _twin(layout: Layout) -> bytes:
    attributes = bytearray(layout.as_opened)
    (flags,) = U64.unpack_from(attributes, _FLAGS_AT)
    U64.pack_into(attributes, _FLAGS_AT, flags & ~_NO_USER_CHAIN | syscalls.DISABLED)
    struct.pack_into("=I", attributes, _STACK_BYTES_AT, TOP_BYTES)
    return bytes(attributes)


def _folder_of(cgroup: str) -> str:
    """As perf finds it: under the mount of v1's controller, or else under that of v2."""
    mounts = [line.split() for line in procfs.read("self", "mounts").split("\n") if line]
    found = [one[1] for one in mounts if one[2] == "cgroup" and "perf_event" in one[3].split(",")]
    found += (one[1] for one in mounts if one[2] == "cgroup2")
    if not found:
        raise OSError("no cgroups are mounted")
    return f"{found[0]}/{cgroup}"
