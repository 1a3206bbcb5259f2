"""profile.json.gz: the stored form of a profile. Tables are stored by column."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import chain
from operator import sub
from pathlib import Path
from typing import Any, BinaryIO, cast

from profremote.contract.shapes import ProtocolError, checked
from profremote.contract.summary import Conclusion
from profremote.errors import UsageError
from profremote.profile import limits, model
from profremote.profile.atomic import write_atomically
from profremote.profile.bulk import collection_paused
from profremote.profile.model import Profile, Recording, Samples, Table
from profremote.profile.observed.parts import Observed
from profremote.profile.validate import InvalidProfile, validate
from profremote.profile.verdict import Verdict
from profremote.units import MB, format_size

FORMAT = "profremote-profile"
FORMAT_VERSION = 1
FILE_NAME = "profile.json.gz"
MAX_JSON_BYTES = 512 * MB
MAX_JSON_VALUES = 120_000_000
ANY_RATIO_BYTES = 64 * MB
"""More than for text: a column of like numbers packs very well."""

_FETCH_AGAIN = "Fetch or copy the file again."


def save(profile: Profile, path: Path | str) -> None:
    write_atomically(Path(path), dumps(profile))


def dumps(profile: Profile) -> bytes:
    text = json.dumps(to_json(profile), separators=(",", ":"))
    return gzip.compress(text.encode(), compresslevel=4, mtime=0)


def load(path: Path | str) -> Profile:
    try:
        with open(path, "rb") as file:
            unpacked = limits.Unpacked(file, str(path))
            unpacked.any_ratio_bytes = ANY_RATIO_BYTES
            return read(cast(BinaryIO, unpacked), str(path))
    except MemoryError:
        raise limits.out_of_memory(str(path)) from None
    except EOFError:
        raise UsageError(f"{path} is cut off.", _FETCH_AGAIN) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{path} is not a stored profile: {error}.", _FETCH_AGAIN) from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def read_limited(stream: BinaryIO, name: str, limit: int) -> bytearray:
    data = bytearray()
    while chunk := stream.read(4 * MB):
        data += chunk
        if len(data) > limit:
            raise UsageError(
                f"{name} holds more than {format_size(limit)}, the limit for its format.",
                limits.RECORD_LESS,
            )
    return data


def read_json_text(stream: BinaryIO, name: str, limit: int) -> bytearray:
    """Parsing makes 60 bytes of the three in `[],`, so such things are counted first."""
    data = read_limited(stream, name, limit)
    if len(data) > limits.MAX_SAMPLES:
        limits.check_count(data.count(b"[") + data.count(b"{"), limits.MAX_SAMPLES, "lists")
        limits.check_count(data.count(b","), MAX_JSON_VALUES, "values")
    return data


@collection_paused()
def read(stream: BinaryIO, name: str) -> Profile:
    """A profile from its uncompressed JSON."""
    try:
        data = json.loads(read_json_text(stream, name, MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is cut off, or is not JSON: {error}.", _FETCH_AGAIN) from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise UsageError(
            f"{name} is JSON, but not a stored profile.",
            f"Give a run folder, or the {FILE_NAME} of one of its hosts.",
        )
    version = data.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UsageError(
            f"{name} has format version {version}; this profremote reads up to {FORMAT_VERSION}.",
            "Upgrade profremote.",
        )
    try:
        if version != FORMAT_VERSION:
            raise InvalidProfile("it has no valid format_version")
        profile = _from_json(data)
        validate(profile)
    except KeyError as error:
        raise UsageError(f"{name} is damaged: {error} is missing.", _FETCH_AGAIN) from None
    except (InvalidProfile, TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"{name} is damaged: {error}.", _FETCH_AGAIN) from None
    return profile


def to_json(profile: Profile) -> dict[str, Any]:
    strings: Table[str] = Table()
    frames = _columns(model.Frame, profile.frames)
    for name in ("function", "file"):
        if name in frames:
            frames[name] = [strings.intern(text) for text in frames[name]]
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "metrics": [metric._asdict() for metric in profile.metrics],
        "recordings": [recording.to_json() for recording in profile.recordings],
        "verdict": {
            "grade": profile.verdict.grade,
            "findings": [finding._asdict() for finding in profile.verdict.findings],
        },
        "estimated": profile.estimated,
        "strings": strings.values,
        "modules": _columns(model.Module, profile.modules),
        "frames": frames,
        "stacks": profile.stacks.values,
        "labels": _columns(model.Labels, profile.labels),
        "samples": {
            "stack": profile.samples.stack,
            "labels": profile.samples.labels,
            "time_delta_ns": _deltas(profile.samples.time_ns),
            "count": profile.samples.count,
            "weights": profile.samples.weights,
        },
        "calls": _columns(model.Call, profile.calls),
        "callee_weights": _columns(model.CalleeWeight, profile.callee_weights),
        "sources": profile.sources,
        "disassembly": [
            {**code._asdict(), "instructions": _columns(model.Instruction, code.instructions)}
            for code in profile.disassembly
        ],
    }


def _from_json(data: Mapping[str, Any]) -> Profile:
    strings = dict(enumerate(data["strings"]))
    frames = dict(data["frames"])
    for name in ("function", "file"):
        if name in frames:
            frames[name] = [strings.get(index) for index in frames[name]]
    samples = data["samples"]
    return Profile(
        metrics=[_record(model.Metric, metric) for metric in data["metrics"]],
        modules=Table(_rows(model.Module, data["modules"])),
        frames=Table(_rows(model.Frame, frames)),
        stacks=Table(map(tuple, data["stacks"])),
        labels=Table(one.with_real_names() for one in _rows(model.Labels, data["labels"])),
        samples=Samples(
            samples["stack"],
            samples["labels"],
            _running_sums(samples["time_delta_ns"]),
            samples["count"],
            samples["weights"],
        ),
        recordings=[_recording(recording) for recording in data["recordings"]],
        verdict=Verdict.from_json(data["verdict"]),
        estimated=data["estimated"],
        calls=_rows(model.Call, data["calls"]),
        callee_weights=_rows(model.CalleeWeight, data.get("callee_weights", {"frame": []})),
        sources={
            file: {int(number): text for number, text in lines.items()}
            for file, lines in data["sources"].items()
        },
        disassembly=[
            model.Disassembly(
                code["function"], code["module"], _rows(model.Instruction, code["instructions"])
            )
            for code in data["disassembly"]
        ],
    )


def _columns(kind: Any, rows: Iterable[Sequence[Any]]) -> dict[str, list[Any]]:
    """A column that holds only its default is left out; the first, which gives the size, never."""
    values = list(rows)
    columns = {}
    for index, name in enumerate(kind._fields):
        column = [row[index] for row in values]
        default = kind._field_defaults.get(name, ...)
        if index == 0 or default is ... or column.count(default) != len(column):
            columns[name] = column
    return columns


def _rows(kind: Any, stored: Mapping[str, list[Any]]) -> list[Any]:
    size = len(stored[kind._fields[0]])
    if not size:
        return []
    columns = [
        stored[name] if name in stored else [kind._field_defaults[name]] * size
        for name in kind._fields
    ]
    if any(not isinstance(column, list) or len(column) != size for column in columns):
        raise InvalidProfile(f"the columns of the {kind.__name__} table differ in length")
    return list(map(kind, *columns))


def _record(kind: Any, stored: Mapping[str, Any]) -> Any:
    return kind(**{name: stored[name] for name in kind._fields if name in stored})


def _recording(stored: Mapping[str, Any]) -> Recording:
    known = {item.name: stored[item.name] for item in fields(Recording) if item.name in stored}
    known["rounds"] = [_record(model.Round, one) for one in stored.get("rounds", ())]
    try:
        known["observed"] = checked(Observed, stored.get("observed", {}), "")
        known["conclusions"] = checked(list[Conclusion], stored.get("conclusions", []), "")
    except ProtocolError:
        raise InvalidProfile("what it says of the machine or the queries is malformed") from None
    return Recording(**known)


def _deltas(times: list[int | None]) -> list[int | None]:
    if None not in times:
        known = cast("list[int]", times)
        return list(map(sub, known, [0, *known]))
    previous = chain([0], (time for time in times if time is not None))
    return [None if time is None else time - next(previous) for time in times]


def _running_sums(deltas: list[int | None]) -> list[int | None]:
    now = 0
    return [None if delta is None else (now := now + delta) for delta in deltas]
