"""Scheduled results on the controller: schedules/NAME/HOST/RUN/, and what is known of each run."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypedDict
from urllib.parse import unquote

from profremote.contract.schedule.names import RUN_NAME
from profremote.contract.summary import Summary, checked_summary
from profremote.errors import ProfremoteError
from profremote.fleet.results.outcome import share
from profremote.fleet.results.run_folder import folder_name
from profremote.profile import store
from profremote.profile.atomic import write_atomically
from profremote.profile.comparison.kernel_time import (
    has_kernel_time,
    is_kernel_only,
    without_kernel_time,
)
from profremote.profile.digest.shares import precision
from profremote.profile.functions import function_table, named_callers
from profremote.profile.model import WALL_TIME, Profile
from profremote.profile.unnamed import as_one, builds_by_module, is_unnamed, modules_told_apart
from profremote.profile.verdict import UNUSABLE

FORMAT_VERSION = 1
FOLDER, PAGE, DATA, SUMMARY = "schedules", "history.html", "history.json", "summary.json"
LINKS = ("latest", "previous")
_KEPT_FUNCTIONS = 100  # Any other has under 1%.
_LEAST_SHARE_FOR_CALLER = 1.0
_KERNEL_MODULE = re.compile(r"^\[kernel|vmlinux|\.ko\b")

Function = tuple[str, str]
"""Its name, and its module's."""
Caller = dict[str, str | float]
"""A `NamedCaller`, as JSON has it."""
_NOTHING: Mapping[str, Any] = MappingProxyType({})


class UserTime(NamedTuple):
    """A run that has time in the kernel, as it would be without. See `Point` for the fields."""

    precision: float
    shares: dict[Function, float]
    unnamed: Mapping[str, float] = _NOTHING


class Subtree(TypedDict):
    function: str
    module: str
    before: float
    after: float
    """Both inclusive, in percent."""
    in_callees: bool
    """Most of the change is not the function's own time."""
    named_caller: Caller | None


class Since(TypedDict):
    """What `diff` says of the comparable run before, and this one."""

    run: str
    mtime_ns: int
    """Of that run's profile."""
    refusal: str
    """Why the two cannot be compared; empty if they can."""
    subtrees: list[Subtree]
    moves: dict[str, float]
    """By function, how many points its inclusive share moved, unless that is slight."""


class Point(NamedTuple):
    """One run, as the history needs it."""

    run: str
    started: str
    target: str
    metric: str
    grade: str
    samples: int
    cpu: float | None
    """The target's, in percent of one CPU."""
    trigger: str
    notes: list[str]
    precision: float
    """How many samples of equal weight would be as precise."""
    shares: dict[Function, float]
    """Exclusive, in percent; the heaviest first."""
    profile_mtime_ns: int
    user_time: UserTime | None = None
    """None for a run that has no time in the kernel."""
    unnamed: Mapping[str, float] = _NOTHING
    """By module whose unnamed functions have offsets: their share together."""
    builds: Mapping[str, str] = _NOTHING
    """By module, the build that those offsets belong to."""
    callers: Mapping[str, Caller] = _NOTHING
    """By name, for the heavier ones of those functions."""
    fixes: Mapping[str, str] = _NOTHING
    """By note."""
    since: Since | None = None

    @property
    def is_comparable(self) -> bool:
        return bool(self.precision) and self.grade != UNUSABLE

    def share_of(self, function: Function) -> float:
        """`[module]` is all of its unnamed code, whether or not this run tells that apart."""
        name, module = function
        if name == f"[{module}]" and module in self.unnamed:
            return self.unnamed[module]
        return self.shares.get(function, 0.0)

    @property
    def without_kernel(self) -> Point:
        if not self.user_time:
            return self
        return self._replace(**self.user_time._asdict(), user_time=None)

    @property
    def time(self) -> float:
        return datetime.strptime(self.run[:16], "%Y%m%dT%H%M%S%z").timestamp()

    def to_json(self) -> dict[str, Any]:
        data = _as_json(self) | {"user_time": self.user_time and _as_json(self.user_time)}
        return {name: value for name, value in data.items() if name != "since" or value}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Point:
        user = data.get("user_time")
        user_time = user and UserTime(**user)._replace(shares=_from_rows(user["shares"]))
        return cls(**data)._replace(shares=_from_rows(data["shares"]), user_time=user_time)


def alike(points: Sequence[Point]) -> list[Point]:
    """Without time in the kernel, unless all that have samples have that."""
    if all(point.user_time for point in points if point.precision):
        return list(points)
    return [point.without_kernel for point in points]


class HostHistory:
    """One schedule's runs on one host."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.host = unquote(path.name)
        self.schedule = path.parent.name
        self.unreadable: list[str] = []
        """The runs that `points` had to leave out."""

    @classmethod
    def of(cls, parent: Path, schedule: str, host: str) -> HostHistory:
        name = folder_name(host)
        return cls(parent / FOLDER / schedule / (f"%68{name[1:]}" if name == PAGE else name))

    def runs(self) -> list[Path]:
        """The whole ones, oldest first."""
        found = (summary.parent for summary in self.path.glob(f"*/{SUMMARY}"))
        return sorted(path for path in found if RUN_NAME.fullmatch(path.name))

    def points(self) -> tuple[list[Point], bool]:
        """And whether they differ from history.json's, which spares reading each profile again."""
        known, were_unreadable = self._stored()
        points, self.unreadable = [], []
        for run in self.runs():
            try:
                mtime_ns = (run / store.FILE_NAME).stat().st_mtime_ns
                point = known.get(run.name)
                fresh = point and point.profile_mtime_ns == mtime_ns
                points.append(point if point and fresh else _read_point(run, mtime_ns))
            except (OSError, ValueError, ProfremoteError):
                self.unreadable.append(run.name)
        return points, points != list(known.values()) or self.unreadable != were_unreadable

    def save(self, points: list[Point], shifts: list[dict[str, Any]]) -> None:
        data = {
            "format_version": FORMAT_VERSION,
            "schedule": self.schedule,
            "host": self.host,
            "shifts": shifts,
            "unreadable": self.unreadable,
            "runs": [point.to_json() for point in points],
        }
        write_atomically(self.path / DATA, json.dumps(data).encode() + b"\n")

    def link_newest(self) -> None:
        runs = self.runs()
        for link in (self.path / name for name in LINKS[len(runs) :]):
            if link.is_symlink():
                link.unlink(missing_ok=True)
        for name, run in zip(LINKS, reversed(runs), strict=False):
            partial = self.path / f".{os.urandom(6).hex()}.link"
            with contextlib.suppress(OSError):  # Some file systems have no links.
                partial.symlink_to(run.name)
                partial.replace(self.path / name)
            partial.unlink(missing_ok=True)

    def _stored(self) -> tuple[dict[str, Point], list[str]]:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            data = json.loads((self.path / DATA).read_bytes())
            if data["format_version"] == FORMAT_VERSION:
                points = {
                    one["run"]: Point.from_json(one) for one in filter(_is_whole, data["runs"])
                }
                return points, data["unreadable"]
        return {}, []


def schedule_folders(parent: Path) -> list[Path]:
    return _folders_in(parent / FOLDER)


def histories(schedule_folder: Path) -> Iterator[HostHistory]:
    return map(HostHistory, _folders_in(schedule_folder))


def save_summary(run: Path, summary: Summary) -> None:
    write_atomically(run / SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")


def load_summary(run: Path) -> Summary:
    return checked_summary(json.loads((run / SUMMARY).read_bytes()))


def _folders_in(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("[!.]*") if path.is_dir())


def _read_point(run: Path, mtime_ns: int) -> Point:
    summary, profile = load_summary(run), store.load(run / store.FILE_NAME)
    user_time = cpu = None
    if has_kernel_time(profile) and not any(map(is_kernel_only, profile.recordings)):
        user = without_kernel_time(profile)
        user_time = UserTime(round(precision(user), 1), _top_shares(user), _unnamed_shares(user))
    if summary["user_ns"] is not None:
        cpu = round(
            share(summary["user_ns"] + (summary["system_ns"] or 0), summary["elapsed_ns"]), 1
        )
    shares = _top_shares(profile)
    heavy = {
        function
        for some in (shares, user_time.shares if user_time else {})
        for function, part in some.items()
        if part >= _LEAST_SHARE_FOR_CALLER
    }
    return Point(
        run=run.name,
        started=summary["started"],
        target=summary["target"],
        metric=summary["metric"],
        grade=profile.verdict.grade,
        samples=summary["samples"],
        cpu=cpu,
        trigger=str(summary.get("trigger") or ""),
        notes=[finding["message"] for finding in profile.verdict.to_json()["findings"]],
        fixes={finding.message: finding.fix for finding in profile.verdict.findings},
        precision=round(precision(profile), 1),
        shares=shares,
        profile_mtime_ns=mtime_ns,
        user_time=user_time,
        unnamed=_unnamed_shares(profile),
        builds=builds_by_module(profile),
        callers={
            function.name: caller._asdict()
            for function, caller in named_callers(profile).items()
            if function in heavy
        },
    )


def _top_shares(profile: Profile) -> dict[Function, float]:
    rows = [row for row in function_table(profile) if row.self]
    total = sum(row.self for row in rows)
    return {
        (row.name, row.module): round(share(row.self, total), 2) for row in rows[:_KEPT_FUNCTIONS]
    }


def _unnamed_shares(profile: Profile) -> dict[str, float]:
    modules = modules_told_apart(profile)
    rows = function_table(as_one(profile)) if modules else []
    total = sum(row.self for row in rows)
    return {
        row.module: round(share(row.self, total), 2)
        for row in rows
        if row.module in modules and is_unnamed(row.name, row.module)
    }


def _as_json(record: Point | UserTime) -> dict[str, Any]:
    fields = {name: value for name, value in record._asdict().items() if value != _NOTHING}
    return fields | {"shares": [[*function, value] for function, value in record.shares.items()]}


def _from_rows(rows: list[list[Any]]) -> dict[Function, float]:
    return {(name, module): value for name, module, value in rows}


def _is_whole(stored: dict[str, Any]) -> bool:
    """A point stored without `user_time` is read again only if it may have time in the kernel."""
    if stored["notes"] and "fixes" not in stored:
        return False
    if "user_time" in stored:
        return True
    modules = (module for _, module, _ in stored["shares"])
    return stored["metric"] != WALL_TIME.name and not any(map(_KERNEL_MODULE.search, modules))
