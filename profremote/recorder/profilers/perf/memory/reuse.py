"""Says when the code that first touched the pages is not, or may not be, what keeps them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Callable

from profremote.contract.findings import Finding, of_memory
from profremote.profile.diagnosis.owners import Owners
from profremote.profile.functions import Function, FunctionIndex, renumbered
from profremote.profile.model import Profile
from profremote.recorder.profilers.perf.memory.source import Weights
from profremote.recorder.runtimes import kinds
from profremote.units import MB

_LEAST_BYTES = MB
_NOTED, _DEGRADES, _MOSTLY = 0.1, 0.2, 0.5
_FEWEST_BLOCKS = 2
_FREED_SHARE = 0.4
"""Of a function's blocks. Where small ones replace them, up to half still look as if in use."""
_GO = "Go"
_HEAP_TOOLS = {
    _GO: "Go's heap profile (/debug/pprof/heap)",
    kinds.JAVA: "`jcmd PID GC.class_histogram`",
    kinds.NODE: "a heap snapshot",
}
_MALLOC = re.compile(r"(?:__GI_)?(?:__libc_)?malloc")
_CUTS_BLOCKS = ("_int_malloc", "sysmalloc")


def reuse_findings(
    profile: Profile,
    rows: Sequence[Weights],
    runtime_of: Callable[[int], str],
    giving_back: Container[int] = (),
) -> Iterator[Finding]:
    """The allocators of the processes in `giving_back` keep no freed pages to pass on."""
    index, samples = FunctionIndex(profile), profile.samples
    owners = Owners(profile, index)
    named = {number for frame, number in zip(profile.frames, index.of_frame) if frame.function}
    places: defaultdict[tuple[int, int], list[Weights]] = defaultdict(list)
    for stack, labels, row in zip(samples.stack, samples.labels, rows):
        if row.held and profile.stacks[stack]:
            places[stack, profile.labels[labels].pid].append(row)
    runtimes = {pid: runtime_of(pid) for pid in {pid for _, pid in places}}
    collected: Counter[str] = Counter()
    held: Counter[int] = Counter()
    reusable: Counter[int] = Counter()
    blocks: defaultdict[int, list[bool]] = defaultdict(list)
    for (stack, pid), found in places.items():
        numbers = renumbered(profile.stacks[stack], index.of_frame)
        functions = [index.functions[number] for number in numbers if number in named]
        size, owner = sum(row.held for row in found), owners.path(numbers)[-1]
        if runtime := _collector(functions, runtimes[pid]):
            collected[runtime] += size
            continue
        held[owner] += size
        reusable[owner] += size * (pid not in giving_back)
        if _is_cutting(functions, index.functions[numbers[-1]]):
            blocks[owner] += [row.freed for row in found if row.freed is not None]

    if (total := sum(row.held for row in rows)) < _LEAST_BYTES:
        return
    checked = {owner: found for owner, found in blocks.items() if len(found) >= _FEWEST_BLOCKS}
    freeing = [owner for owner, found in checked.items() if sum(found) >= _FREED_SHARE * len(found)]
    passed_on = sum(held[owner] for owner in freeing) / total
    unchecked = sum(reusable[owner] for owner in held.keys() - checked.keys()) / total
    for runtime, size in collected.most_common(1):
        if (share := size / total) >= _NOTED:
            tool = _HEAP_TOOLS[runtime]
            yield of_memory.COLLECTED_HEAP(
                share=share, runtime=runtime, tool=tool, worse=share >= _DEGRADES
            )
    if passed_on >= _NOTED:
        yield of_memory.PAGES_PASSED_ON(share=passed_on, worse=passed_on >= _DEGRADES)
    elif unchecked >= _MOSTLY:
        yield of_memory.REUSE_UNCHECKED(share=unchecked)


def _collector(functions: Sequence[Function], runtime: str) -> str:
    """The runtime in whose collected heap the page may lie."""
    if any(_MALLOC.fullmatch(one.name) for one in functions):
        return ""
    if any(one.name.startswith("runtime.") for one in functions):
        return _GO
    return runtime if runtime in _HEAP_TOOLS else ""


def _is_cutting(named: Sequence[Function], leaf: Function) -> bool:
    """Whether the fault is malloc's own. What realloc frees stays with the same caller."""
    if not named or any(one.name.endswith("realloc") for one in named):
        return False
    in_glibc = leaf.module.startswith(("libc.so", "libc-"))
    return leaf.name in _CUTS_BLOCKS or (in_glibc and bool(_MALLOC.fullmatch(named[-1].name)))
