"""Gives the native frames of a profile their names, lines and inlined functions."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from profremote.contract.findings import of_symbols
from profremote.contract.options import Options
from profremote.profile.functions import renumbered
from profremote.profile.model import (
    NATIVE,
    Call,
    Disassembly,
    Frame,
    Instruction,
    Profile,
    Table,
)
from profremote.profile.unnamed import without_clashes
from profremote.profile.verdict import Finding, Verdict
from profremote.symbols import findings
from profremote.symbols.builds import Build, gather
from profremote.symbols.debug_files import search_folders
from profremote.symbols.debuginfod import Client
from profremote.symbols.disassembly import Listing, disassemble, find_objdump
from profremote.symbols.lines import Location, find_lines, installed_tools
from profremote.symbols.names.demangle import readable_names
from profremote.symbols.source import add_source
from profremote.symbols.tools import Deadline
from profremote.symbols.weights import modules_worth_lines, offsets_by_module
from profremote.text import listed

LINES_SECONDS = 15.0
PATIENT_LINES_SECONDS = 300.0

Place = tuple[int, "int | None"]
"""A module and an offset in it."""


def resolve(
    profile: Profile,
    binaries: Mapping[int, Path],
    options: Options,
    scratch: Path,
    *,
    folders: Sequence[Path] = (),
    client: Client | None = None,
    patient: bool = False,
    judge_waits: Callable[[Profile], Iterable[Finding]] = lambda _: (),
) -> Profile:
    """A better named profile, which may be resolved again when more symbols are there.

    `binaries` has, by module, a readable copy of the very file that ran. `folders` are searched for
    debug files before the machine's own. `patient` raises the limits of time and download size.
    `judge_waits` may set waits aside by their new names, before the unnamed share is worked out.
    """
    client = client or Client.for_options(options, scratch, patient=patient)
    offsets = offsets_by_module(profile)
    folders = list(dict.fromkeys([*folders, *search_folders(), client.folder]))
    builds = gather(profile, offsets, binaries, folders, client, options.source)
    _refuse_misplaced(profile, builds)

    notes: list[Finding] = []
    listings: list[Listing] = []
    if options.source and (objdump := find_objdump()):
        listings = disassemble(profile, builds, objdump)
    elif options.source:
        notes.append(of_symbols.NO_OBJDUMP())
    worth = builds.keys() if patient or options.source else modules_worth_lines(profile)
    with_lines = {index: build for index, build in builds.items() if index in worth}
    deadline = Deadline(PATIENT_LINES_SECONDS if patient else LINES_SECONDS)
    locations = _locate(profile, with_lines, listings, deadline, scratch, notes)

    names = readable_names(_symbols_in(profile, builds, locations, listings))
    result = without_clashes(_rebuild(profile, builds, locations, names))
    if listings:
        result.disassembly = [_annotate(listing, locations, names) for listing in listings]
    if options.source:
        unread = any(note.is_a(of_symbols.NO_LINE_TOOL) for note in notes)
        notes += add_source(result, builds, client, lines_unread=unread)
    else:
        notes += findings.names_only(profile, builds)

    notes += judge_waits(result)
    renewed = set(of_symbols.RENEWED) - (set() if options.source else {of_symbols.SOURCE_MISSING})
    result.verdict = Verdict(
        [
            *(finding for finding in profile.verdict.findings if not finding.is_a(*renewed)),
            *findings.unknown_symbols(result, builds, options),
            *findings.go_system_stacks(result),
            *findings.download_problems(client),
            *notes,
        ]
    )
    return result


def _refuse_misplaced(profile: Profile, builds: Mapping[int, Build]) -> None:
    """Without the binary its layout is inferred, and the names that are known can check that."""
    pairs: dict[int, set[tuple[str, str]]] = {}
    for frame in profile.frames:
        build = builds.get(frame.module)
        if build and not build.binary and frame.function and not frame.inlined:
            symbol = build.symbols.get(-1 if frame.offset is None else frame.offset)
            if symbol and not frame.function.endswith("@plt"):
                pairs.setdefault(frame.module, set()).add((frame.function, symbol.name))
    names = readable_names(name for found in pairs.values() for pair in found for name in pair)
    for module, found in pairs.items():
        # One mismatch proves nothing: functions have aliases.
        several = len({known for known, _ in found}) > 1
        if several and not any(names[known] == names[symbol] for known, symbol in found):
            builds[module].refuse_debug_file()


def _locate(
    profile: Profile,
    builds: Mapping[int, Build],
    listings: Sequence[Listing],
    deadline: Deadline,
    scratch: Path,
    notes: list[Finding],
) -> dict[Place, list[Location]]:
    located = {(frame.module, frame.offset) for frame in profile.frames if frame.line}
    locations: dict[Place, list[Location]] = {}
    unfinished = []
    for index, build in builds.items():
        offsets = {at: offset for offset, at in build.addresses.items()}
        offsets = {at: offset for at, offset in offsets.items() if (index, offset) not in located}
        for listing in listings:
            if listing.module == index:
                offsets.update((line.address, line.offset) for line in listing.lines)
        if not offsets or not build.dwarf:
            continue
        lines = find_lines(build.dwarf, build.shared, list(offsets), deadline, scratch)
        for address, chain in lines.locations.items():
            if address in offsets:
                locations[index, offsets[address]] = chain
        if not lines.complete:
            unfinished.append(build.module.name)
    if unfinished:
        kind = of_symbols.LINE_TOOL_FAILED if deadline.left else of_symbols.LINES_TIMED_OUT
        kind = kind if installed_tools() else of_symbols.NO_LINE_TOOL
        notes.append(kind(modules=listed(unfinished)))
    return locations


def _symbols_in(
    profile: Profile,
    builds: Mapping[int, Build],
    locations: Mapping[Place, list[Location]],
    listings: Sequence[Listing],
) -> Iterator[str]:
    yield ""
    yield from (f.function for f in profile.frames if profile.modules[f.module].kind == NATIVE)
    yield from (symbol.name for build in builds.values() for symbol in build.symbols.values())
    yield from (location.symbol for chain in locations.values() for location in chain[1:])
    yield from (line.target for listing in listings for line in listing.lines)


def _rebuild(
    profile: Profile,
    builds: Mapping[int, Build],
    locations: Mapping[Place, list[Location]],
    names: Mapping[str, str],
) -> Profile:
    frames: Table[Frame] = Table()
    expanded = []
    has_inlined = {(frame.module, frame.offset) for frame in profile.frames if frame.inlined}
    for frame in profile.frames:
        place = (frame.module, frame.offset)
        chain: Sequence[Location] = ()
        if profile.modules[frame.module].kind == NATIVE:
            build = builds.get(frame.module)
            name = _name(frame, build, names)
            start = None if name else _start(frame, build)
            frame = Frame._make((name, *frame[1:-1], start))  # `_replace` takes thrice as long.
            chain = () if place in has_inlined else locations.get(place, ())
        expanded.append([frames.intern(part) for part in _with_inlined(frame, chain, names)])
    stacks: Table[tuple[int, ...]] = Table()
    firsts = [parts[0] for parts in expanded]
    several = {frame for frame, parts in enumerate(expanded) if len(parts) > 1}
    numbers = [
        stacks.intern(
            tuple([part for frame in stack for part in expanded[frame]])
            if several and not several.isdisjoint(stack)
            else renumbered(stack, firsts)
        )
        for stack in profile.stacks
    ]
    return dataclasses.replace(
        profile,
        modules=Table(
            builds[index].module if index in builds else module
            for index, module in enumerate(profile.modules)
        ),
        frames=frames,
        stacks=stacks,
        samples=dataclasses.replace(
            profile.samples, stack=[numbers[stack] for stack in profile.samples.stack]
        ),
        calls=[
            Call(None if caller is None else expanded[caller][0], expanded[callee][0], calls)
            for caller, callee, calls in profile.calls
        ],
        sources={path: dict(lines) for path, lines in profile.sources.items()},
    )


def _name(frame: Frame, build: Build | None, names: Mapping[str, str]) -> str:
    given = names[frame.function]
    if frame.inlined or frame.offset is None or build is None or build.table is None:
        return given
    if symbol := build.symbols.get(frame.offset):
        name = names[symbol.name]
        return given if given and name.startswith("_Z") else name  # No demangler knew it.
    address = build.addresses.get(frame.offset)
    if not build.binary or address is None or build.table.cannot_judge(address):
        return given
    # A frame with a line was named from a debug file, which may since have been removed.
    # Any other name is perf's guess at an address that no symbol of this build covers.
    return given if frame.line else ""


def _start(frame: Frame, build: Build | None) -> int | None:
    """What an earlier pass found stays, since the binary may be gone by now."""
    if build is None or frame.offset is None:
        return frame.start
    return build.starts.get(frame.offset, frame.start)


def _with_inlined(frame: Frame, chain: Sequence[Location], names: Mapping[str, str]) -> list[Frame]:
    if not chain:
        return [frame]
    parts = [frame._replace(file=chain[0].file, line=chain[0].line)]
    for symbol, file, line in chain[1:]:
        # binutils gives an inlined function that it cannot name the name of the one around it.
        if names[symbol] not in ("", frame.function):
            parts.append(Frame(names[symbol], frame.module, frame.offset, file, line, True))
    return parts


def _annotate(
    listing: Listing, locations: Mapping[Place, list[Location]], names: Mapping[str, str]
) -> Disassembly:
    instructions = []
    for line in listing.lines:
        text = f"{line.text} <{names[line.target]}>" if line.target else line.text
        chain = locations.get((listing.module, line.offset))
        place = (chain[0].file, chain[0].line) if chain else ("", 0)
        instructions.append(Instruction(line.offset, text, *place))
    return Disassembly(names[listing.symbol], listing.module, instructions)
