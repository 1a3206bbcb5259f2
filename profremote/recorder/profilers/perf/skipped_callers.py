"""Finds the stacks that reach their thread's start, yet lack a caller, on x86-64.

Where there is no unwind data, perf follows the frame pointer. If the function has not set that, it
is still its caller's, and leads to the caller's caller.
"""

from __future__ import annotations

import contextlib
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from profremote.contract.findings import Finding, of_samples
from profremote.contract.options import Options
from profremote.contract.wording import worded
from profremote.profile.model import Profile
from profremote.recorder.checks.stack_roots import StackRoots
from profremote.recorder.profilers.perf.sampling.plan import stack_copy_bytes
from profremote.recorder.runtimes.kinds import runtime_of
from profremote.symbols.elf.file import EM_X86_64, SHT_DYNSYM, SHT_SYMTAB, ElfError, ElfFile
from profremote.symbols.weights import C_LIBRARIES
from profremote.text import listed
from profremote.units import KB

_NOTED, _DEGRADES = 0.01, 0.05
_MOST_NAMES, _MOST_LEAVES = 3, 300
_RBP = 6
_SETS_FRAME_POINTER = re.compile(b"\x48\x89\xe5|\x48\x8b\xec")  # mov %rsp,%rbp
_LONGEST_FUNCTION = 64 * KB
_ADD_UNWIND_DATA = (
    "Rebuild {modules} with -fasynchronous-unwind-tables; assembly needs .cfi directives."
)
_USE_DWARF = "Use {--call-graph dwarf}, unless the stacks are too deep for it."


def skipped_callers(
    profile: Profile, roots: StackRoots, shares: Mapping[int, float], options: Options
) -> Iterator[Finding]:
    """`shares` are those of the whole stacks, by their number."""
    stacks = [(roots.user_part(profile.stacks[one])[1:], share) for one, share in shares.items()]
    has_copies = bool(stack_copy_bytes(options))
    if has_copies:
        frameless = _guessed(profile, roots, {frame for stack, _ in stacks for frame in stack})
    elif options.call_graph == "fp" and not options.measuring.extension:
        frameless = _frameless_leaves(profile, roots, stacks)
    else:
        return
    culprits: defaultdict[int, float] = defaultdict(float)
    for stack, share in stacks:
        if found := frameless.intersection(stack):
            culprits[min(found)] += share
    if (total := sum(culprits.values())) < _NOTED:
        return
    ranked = [profile.frames[one] for one in sorted(culprits, key=lambda one: -culprits[one])]
    modules = [profile.modules[frame.module].name for frame in ranked]
    names = (frame.function or f"code in {module}" for frame, module in zip(ranked, modules))
    fix = _ADD_UNWIND_DATA if has_copies else _USE_DWARF
    yield of_samples.SKIPPED_CALLERS(
        share=total,
        functions=listed(names, _MOST_NAMES),
        lack="neither unwind data nor a frame pointer" if has_copies else "no frame pointer",
        fix=worded(fix, modules=listed(modules, _MOST_NAMES)),
        worse=has_copies and total >= _DEGRADES,  # Whoever asks for `fp` has chosen this.
    )


def _frameless_leaves(
    profile: Profile, roots: StackRoots, stacks: Iterable[tuple[Sequence[int], float]]
) -> set[int]:
    """Of the heaviest alone, since each takes reading its function's rules."""
    leaves: defaultdict[int, float] = defaultdict(float)
    for stack, share in stacks:
        if stack and _file_of(profile, roots, stack[-1]):
            leaves[stack[-1]] += share
    heaviest = (frame for frame, _ in Counter(leaves).most_common(_MOST_LEAVES))
    return {frame for frame in heaviest if roots.frame_bytes(frame)}


def _guessed(profile: Profile, roots: StackRoots, frames: Iterable[int]) -> set[int]:
    places: defaultdict[ElfFile, dict[int, int]] = defaultdict(dict)
    for number in frames:
        frame = profile.frames[number]
        # The C library leaves a few instructions undescribed on purpose, as in clone.
        is_libc = profile.modules[frame.module].name.startswith(C_LIBRARIES)
        if not is_libc and frame.offset is not None and (file := _file_of(profile, roots, number)):
            places[file][number] = frame.offset
    found: set[int] = set()
    for file, offsets in places.items():
        with contextlib.suppress(ElfError):
            found.update(_with_nothing_to_go_by(file, offsets))
    return {frame for frame in found if not roots.is_whole([frame])}


def _file_of(profile: Profile, roots: StackRoots, frame: int) -> ElfFile | None:
    """None in a runtime, whose stubs have no frames by design."""
    module = profile.frames[frame].module
    file = roots.files.get(module)
    if not file or roots.go[module] or _is_runtime(profile.modules[module].path):
        return None
    return file if file.machine == EM_X86_64 else None


@lru_cache
def _is_runtime(path: str) -> bool:
    return bool(runtime_of([path]))


def _with_nothing_to_go_by(file: ElfFile, offsets: Mapping[int, int]) -> Iterator[int]:
    """Of these frames, each given with its offset in the file."""
    table = file.unwind_table
    if file.section(".debug_frame"):  # Some perfs read that too.
        return
    addresses = {frame: file.address_of(offset) or 0 for frame, offset in offsets.items()}
    described = table.function_starts(addresses.values()) if table else {}
    stubs = [one for one in file.sections if one.name.startswith((".plt", ".iplt"))]
    bare = {
        frame: address
        for frame, address in addresses.items()
        if address and address not in described and not any(one.holds(address) for one in stubs)
    }
    if not bare:
        return
    tables = filter(None, map(file.symbol_section, (SHT_SYMTAB, SHT_DYNSYM)))
    starts = [0, *(symbol[0] for one in tables for symbol in file.symbols(one))]
    starts = sorted(starts + [start for start, _ in (table.entries() if table else ())])
    for frame, address in bare.items():
        start = starts[bisect_right(starts, address) - 1]
        if table:  # Without symbols, it begins no sooner than the described one before it ends.
            start = max(start, table.function_rules(start, _RBP)[1])
        size = max(0, min(address - start, offsets[frame], _LONGEST_FUNCTION))
        if not _SETS_FRAME_POINTER.search(file.read(offsets[frame] - size, size)):
            yield frame
