"""Packs a whole profile for the page; assets/data/payload.js unpacks it.

The payload is base64 of a zlib stream: one line of JSON, then columns of integers. A column
holds its values less the smallest, as byte planes (all lowest bytes first), which compress far
better than whole numbers do.
"""

from __future__ import annotations

import base64
import io
import json
import sys
import zlib
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import repeat
from operator import sub
from typing import Any

from profremote.contract.shapes import plain
from profremote.profile.filters import without_idle
from profremote.profile.model import ABRIDGED, Profile, Table
from profremote.profile.narrowing.verdict import flaws_by_process
from profremote.profile.statements import by_statement, servers_of
from profremote.text import printable

FORMAT_VERSION = 1
_COMPRESSION_LEVEL = 4  # The default takes far longer on these columns, for little gain.

Columns = dict[str, Sequence[int]]


def encode_payload(profile: Profile, extra: Mapping[str, Any]) -> str:
    """`extra` joins the JSON header."""
    header, columns = _describe_code(profile)
    stack_columns, stack_ranks = _stack_columns(profile)
    columns.update(stack_columns)
    columns.update(_sample_columns(profile, stack_ranks))
    header.update(
        extra,
        format_version=FORMAT_VERSION,
        metrics=[
            {**one._asdict(), "estimated": profile.is_estimated(one)} for one in profile.metrics
        ],
        labels=[labels._asdict() for labels in profile.labels],
        recordings=[asdict(recording) for recording in profile.recordings],
        statements=_estimated_statements(profile),
        verdict=profile.verdict.to_json(),
        flaws=[plain(one) for one in flaws_by_process(profile)],
        abridged=any(ABRIDGED in one.details for one in profile.recordings),
        estimated=profile.estimated,
        calls=profile.calls,
        calleeWeights=profile.callee_weights,
        columns=[],
    )
    planes = []
    for name, values in columns.items():
        base = int(min(values, default=0))
        column = _byte_planes(values, base)
        header["columns"].append([name, len(values), base, len(column)])
        planes += column
    text = json.dumps(_printable_throughout(header), separators=(",", ":"), allow_nan=False)
    packed = zlib.compress(b"".join([text.encode(), b"\n", *planes]), _COMPRESSION_LEVEL)
    return base64.b64encode(packed).decode()


def _estimated_statements(profile: Profile) -> dict[str, list[dict[str, Any]]]:
    """By metric."""
    if not any(servers_of(profile)):
        return {}
    busy = without_idle(profile)
    divisions = {one.name: by_statement(busy, index) for index, one in enumerate(busy.metrics)}
    return {
        name: [part._asdict() for part in parts]
        for name, (parts, estimated) in divisions.items()
        if estimated
    }


def _byte_planes(values: Sequence[int], base: int) -> list[bytes]:
    width = ((max(values, default=0) - base).bit_length() + 7) // 8
    rebased = map(sub, values, repeat(base))
    if width <= 1:
        return [bytes(rebased)] if width else []
    if width <= 8 and sys.byteorder == "little":
        words = array("Q", rebased).tobytes()
        return [words[plane::8] for plane in range(width)]
    # bytes.join would hold an object for every value at once.
    packed = io.BytesIO()
    packed.writelines(value.to_bytes(width, "little") for value in rebased)
    return [packed.getvalue()[plane::width] for plane in range(width)]


def _printable_throughout(value: Any) -> Any:
    """A bidirectional override in a name would reorder the figures beside it."""
    if isinstance(value, str):
        return printable(value.expandtabs())
    if isinstance(value, dict):
        return {key: _printable_throughout(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_printable_throughout(item) for item in value]
    return value


def _describe_code(profile: Profile) -> tuple[dict[str, Any], Columns]:
    """Modules, functions, frames, source text and disassembly."""
    frames = profile.frames.values
    module_names = [module.name for module in profile.modules]
    keys = [(profile.function_name(frame), module_names[frame.module]) for frame in frames]
    # The page orders a frame's children by function index, so that index is alphabetical.
    functions = {key: index for index, key in enumerate(sorted(set(keys)))}
    files = Table([""])
    # Offsets hardly compress, and only a disassembly shows them.
    listed = {(listing.function, listing.module) for listing in profile.disassembly}
    columns: Columns = {
        "frameFunction": [functions[key] for key in keys],
        "frameModule": [frame.module for frame in frames],
        "frameOffset": [
            _short(frame.offset)
            if frame.offset is not None and (name, frame.module) in listed
            else -1
            for (name, _), frame in zip(keys, frames)
        ],
        "frameFile": [files.intern(frame.file) for frame in frames],
        "frameLine": [frame.line for frame in frames],
        "frameInlined": [frame.inlined for frame in frames],
        "frameUnnamed": [not frame.function for frame in frames],
    }
    listings = [
        {
            "fn": functions[listing.function, module_names[listing.module]],
            "module": listing.module,
            "instructions": [
                [_short(offset), text, files.intern(file), line]
                for offset, text, file, line in sorted(listing.instructions)
            ],
        }
        for listing in profile.disassembly
        if (listing.function, module_names[listing.module]) in functions
    ]
    header = {
        "modules": [{**module._asdict(), "name": module.name} for module in profile.modules],
        "functions": [name for name, _ in functions],
        "sources": {files.intern(file): lines for file, lines in profile.sources.items()},
        "disassembly": listings,
        "files": files.values,
    }
    return header, columns


def _short(offset: int) -> int:
    """A kernel address has more bits than a JavaScript number; the low ones tell places apart."""
    return offset & ((1 << 48) - 1)


def _stack_columns(profile: Profile) -> tuple[Columns, list[int]]:
    """The stacks in order, each as what it adds to the one before; and each stack's new index.

    A frame has few callees, so it is cheaper to say which of those seen so far comes next than to
    name it. The choice one past the last takes the next frame from `stackNewCallees`.
    """
    stacks = profile.stacks.values
    ranks = [0] * len(stacks)
    shared_counts, added_counts, choices, new_callees = [], [], [], []
    callees_of: list[dict[int, int]] = [{} for _ in profile.frames]
    roots: dict[int, int] = {}
    previous: tuple[int, ...] = ()
    for rank, index in enumerate(sorted(range(len(stacks)), key=stacks.__getitem__)):
        stack = stacks[index]
        shared = 0
        for frame, previous_frame in zip(stack, previous):
            if frame != previous_frame:
                break
            shared += 1
        callees = callees_of[stack[shared - 1]] if shared else roots
        for frame in stack[shared:]:
            if frame not in callees:
                callees[frame] = len(callees)
                new_callees.append(frame)
            choices.append(callees[frame])
            callees = callees_of[frame]
        ranks[index] = rank
        shared_counts.append(shared)
        added_counts.append(len(stack) - shared)
        previous = stack
    columns: Columns = {
        "stackShared": shared_counts,
        "stackAdded": added_counts,
        "stackChoices": choices,
        "stackNewCallees": new_callees,
    }
    return columns, ranks


def _sample_columns(profile: Profile, stack_ranks: list[int]) -> Columns:
    samples = profile.samples
    microseconds = [time // 1000 for time in samples.time_ns if time is not None]
    return {
        "sampleStack": [stack_ranks[stack] for stack in samples.stack],
        "sampleLabels": samples.labels,
        "sampleCount": samples.count,
        "sampleTimed": [time is not None for time in samples.time_ns],
        "sampleTimeStep": list(map(sub, microseconds, [0, *microseconds])),
        **{f"weights{index}": column for index, column in enumerate(samples.weights)},
    }
