"""The words of the finding about cut stacks. No fix leads back to an option that led to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from profremote.contract.findings import Finding, of_samples
from profremote.contract.option_values import MAX_STACK_COPY
from profremote.contract.wording import option, worded
from profremote.text import listed
from profremote.units import format_size

_NOTED, _DEGRADES = 0.01, 0.05
_MOST_CAUSES = _MOST_NAMES = 3
_EXCLUSIVE = "Go by exclusive times, and by the callers that are there."
_LARGEST = "they need more than the {copied} that perf can copy at most"
_LONGER_CHAINS = "Raise the host's sysctl kernel.perf_event_max_stack from {frames} to 1024"
_GENERATED = "that is generated code, with neither unwind data nor frame pointers"


class Cause(Enum):
    """Why the stacks end where they do, and the fix, as templates for `worded`."""

    SMALL_COPY = (
        "the {copied} that were copied of each stack are too little",
        "Copy more: {largest_copy}.",
    )
    DEEP = _LARGEST, "The code keeps frame pointers, which reach further: {--call-graph fp}."
    DEEP_AND_LONG = _LARGEST, _LONGER_CHAINS + "; only then does {--call-graph fp} reach further."
    DEEP_WITHOUT_FRAME_POINTERS = (
        _LARGEST,
        "Only frame pointers reach further, and the code has none. "
        "Rebuild {modules} with -fno-omit-frame-pointer.",
    )
    TOO_MANY_FRAMES = "they have more frames than are read of a stack", _EXCLUSIVE
    UNTOUCHED_PAGE = (
        "the copy stops at a page of the stack that was never touched, as in a large buffer",
        "Rebuild {modules} with -fstack-clash-protection, which touches every page.",
    )
    SHORT_COPY = (
        "the copy stops early: at an untouched page of a large buffer, or at the end of a "
        "coroutine's own stack",
        "For a buffer, rebuild {modules} with -fstack-clash-protection, which touches every page.",
    )
    SIGNAL_STACK = (
        "a signal's handler ran on an alternate stack, and perf copies only the one in use",
        f"{_EXCLUSIVE} A handler that is installed without SA_ONSTACK gets whole stacks.",
    )
    NO_UNWIND_DATA = (
        "that code has no unwind data",
        "Rebuild {modules} with -fasynchronous-unwind-tables; assembly needs .cfi directives.",
    )
    ONLY_FRAME_POINTERS = (
        "on this processor that code can be unwound by frame pointers alone",
        "Use {--call-graph fp}.",
    )
    NO_FRAME_POINTERS = (
        "that code keeps no frame pointers",
        "Use {--call-graph dwarf}, which needs none.",
    )
    CHANGED_CODE = (
        "frame pointers had served until then, and it took a moment to go back to DWARF",
        "Use {--call-graph dwarf}, which keeps to DWARF throughout.",
    )
    NOTHING_TO_GO_BY = (
        "that code keeps no frame pointers, and has no unwind data either",
        "Rebuild {modules} with -fno-omit-frame-pointer; assembly must keep one itself.",
    )
    CHAIN_LIMIT = "the kernel follows frame pointers for {frames} frames only", f"{_LONGER_CHAINS}."
    BRANCH_RECORDS = "the CPU's branch records hold 32 calls at most", "Use {--call-graph dwarf}."
    GENERATED_CODE = _GENERATED, "Have its compiler keep frame pointers, or switch that off."
    LUAJIT = _GENERATED, "For whole stacks, run LuaJIT without its compiler: -joff, or jit.off()."
    JVM = "the JVM keeps no frame pointers", "Restart it with -XX:+PreserveFramePointer."
    UNREAD_FILE = (
        "the file that ran could not be read",
        "Keep {modules} on disk, unchanged and readable by the user who records.",
    )
    NO_MAPPING = "the code lies in no mapping that was recorded", _EXCLUSIVE
    NO_USER_PART = (
        "the kernel could not read the user's stack, as when it is just bringing in that page",
        _EXCLUSIVE,
    )
    FEW_REGISTERS = (
        "those waits were read from /proc, which lacks a register that this code is unwound by",
        "Begin the recording before the waits begin.",
    )
    UNWINDER = (
        "perf's unwinder gave up there, though it had enough of the stack",
        f"The unwind data of that code may be wrong. {_EXCLUSIVE}",
    )


class End(NamedTuple):
    cause: Cause
    process: str
    module: str


def finding(shares: Mapping[End, float], copied: int, most_frames: int) -> Iterator[Finding]:
    """At most one. It lists the main causes, and its fix is for the first."""
    total = sum(shares.values())
    if total < _NOTED:
        return
    by_cause: dict[Cause, list[End]] = {}
    for end in sorted(shares, key=shares.__getitem__, reverse=True):
        by_cause.setdefault(end.cause, []).append(end)
    ranked = sorted(by_cause.values(), key=lambda ends: -sum(map(shares.__getitem__, ends)))
    largest = option("call_graph", f"dwarf,{MAX_STACK_COPY}")
    limits = {"copied": format_size(copied), "frames": most_frames, "largest_copy": largest}
    causes: list[str] = []
    fixes: list[str] = []
    for ends in ranked[:_MOST_CAUSES]:
        share = sum(map(shares.__getitem__, ends))
        if fixes and share < _NOTED:
            break
        modules = listed((end.module for end in ends), _MOST_NAMES)
        why, fix = (worded(text, modules=modules, **limits) for text in ends[0].cause.value)
        processes = listed((end.process for end in ends), _MOST_NAMES)
        part = f" ({share:.0%})" if len(ranked) > 1 and share >= _NOTED else ""
        causes.append(f"In {processes}, stacks end in {modules}{part}: {why}.")
        fixes.append(fix)
    yield of_samples.CUT_STACKS(
        share=total, causes=" ".join(causes), fix=fixes[0], worse=total >= _DEGRADES
    )
