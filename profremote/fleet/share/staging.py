"""Lays out the zip's files in the working folder. Only files of known names get in."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from profremote.contract.profilers import PROFILERS
from profremote.contract.summary import checked_summary
from profremote.errors import ProfremoteError, UsageError
from profremote.exchange.share_zip import Part
from profremote.fleet.pages.fleet_page import write_page
from profremote.fleet.pages.places import Link, note_place
from profremote.fleet.results.run_folder import MANIFEST, WORKLOAD_LOG, RunFolder, folder_name
from profremote.fleet.schedules import history
from profremote.fleet.schedules.history_page import write_pages
from profremote.fleet.share.redaction import Redaction
from profremote.fleet.share.sources import Entry, Source
from profremote.profile import store
from profremote.profile.filters import without_idle
from profremote.profile.model import Profile, Recording
from profremote.profile.readers.lines import without_colours
from profremote.profile.statements import servers_of
from profremote.profile.verdict import Verdict
from profremote.report.files import HTML_REPORT, write_reports

PERF_REPORT = PROFILERS["perf"].native_report
NATIVE_REPORTS = tuple(one.native_report for one in PROFILERS.values() if one.native_report)
RAW_DATA = tuple(one.raw_data for one in PROFILERS.values() if one.raw_data)
_DATA = (store.FILE_NAME, MANIFEST, history.SUMMARY)
_GONE = ProfremoteError("Its profile was no longer in the run's folder.")
_MALFORMED = (ProfremoteError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Choices(NamedTuple):
    raw: bool = False
    logs: bool = False
    replace_hosts: bool = False
    drop_statements: bool = False

    def takes(self, name: str) -> bool:
        """Of the stored files. The reports and pages are made anew."""
        if name in NATIVE_REPORTS:  # Other profilers' may have a header that names the machine.
            return name == PERF_REPORT or not (self.replace_hosts or self.drop_statements)
        return name in _DATA or (
            self.raw if name in RAW_DATA else self.logs and name == WORKLOAD_LOG
        )


class Shown(NamedTuple):
    """What the index says of one profile."""

    folder: str
    host: str
    recording: Recording
    verdict: Verdict
    samples: int
    has_statements: bool
    has_source: bool


@dataclass
class Staged:
    part: Part
    profiles: list[Shown] = field(default_factory=list)
    page: str = ""
    """The fleet's, or the history's."""
    absent: list[str] = field(default_factory=list)
    """The run's hosts that gave no profile."""


class StagingFolder:
    """Paths are relative to the working folder, so that no page can tell where that was."""

    def __init__(self, choices: Choices, redaction: Redaction) -> None:
        self._choices, self._redaction = choices, redaction
        self.parts: list[Staged] = []
        self.linked: dict[str, Path] = {}
        """By member, the files that go in as they are. Raw data is too large to copy first."""
        self.left_out: list[str] = []
        """The names of stored files."""
        self.unreadable: list[str] = []
        """A history's runs."""

    def add(self, source: Source) -> None:
        staged = Staged({"folder": self._name(source.name), "kind": source.kind, "profiles": []})
        folder = Path(staged.part["folder"])
        folder.mkdir()
        if source.kind == "history":
            self._add_history(source, staged, folder)
        else:
            self._add_run(source, staged, folder)
        staged.part["profiles"] = [one.folder for one in staged.profiles]
        self.parts.append(staged)

    def _name(self, wanted: str) -> str:
        """Without a dot, so that it is no file's name."""
        name = re.sub(r"[^A-Za-z0-9_+@-]+", "-", self._redaction.text(wanted)).strip("-")[:80]
        taken = {one.part["folder"].lower() for one in self.parts}
        name = name or "run"
        choices = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
        return next(one for one in choices if one.lower() not in taken)

    def _add_history(self, source: Source, staged: Staged, folder: Path) -> None:
        for entry in source.entries:
            try:
                summary = history.load_summary(entry.folder)
                profile = store.load(entry.folder / store.FILE_NAME)
            except (OSError, *_MALFORMED):
                self.unreadable.append(f"{entry.host}/{entry.run}")
                continue
            host = history.HostHistory.of(Path(), "", self._redaction.text(entry.host)).path.name
            place = folder / host / entry.run
            profile = self._add_profile(entry, profile, staged, place)
            history.save_summary(place, self._redaction.summary(summary, profile))
        if not staged.profiles:
            raise UsageError(f"No run of {source.name} can be read.", "Fetch or copy them again.")
        write_pages(folder)
        staged.page = f"{folder}/{history.PAGE}"

    def _add_run(self, source: Source, staged: Staged, folder: Path) -> None:
        briefs = {}
        for entry in source.entries:
            profile = store.load(entry.folder / store.FILE_NAME)
            place = folder / folder_name(self._redaction.text(entry.host))
            profile = self._add_profile(entry, profile, staged, place)
            up = Link("up", "All shared profiles", "../../index.html")  # Or a fleet's, later.
            note_place(place / HTML_REPORT, [place.as_posix()], [up])
            briefs[entry.folder.name] = Profile(recordings=profile.recordings)
        if not source.run:
            return
        self._add_beside(source.run.path, folder)
        run = RunFolder.begin(folder, "")
        try:
            run.manifest = self._manifest(source.run, briefs) | {"folder": folder.name}
            run.run_id, outcomes = run.manifest["run_id"], run.outcomes()
            if len(outcomes) > 1:
                run.save()
                run.manifest["outliers"] = [one._asdict() for one in write_page(run, outcomes)]
                staged.page = f"{folder}/index.html"
        except _MALFORMED:
            raise UsageError(
                f"The {MANIFEST} of {source.name} is damaged.", "Share the folders of its hosts."
            ) from None
        run.save()
        shown = {one.host for one in staged.profiles}
        staged.absent = [one.name for one in outcomes if one.name not in shown]

    def _manifest(self, run: RunFolder, briefs: dict[str, Profile]) -> dict[str, Any]:
        redaction, hosts = self._redaction, {}
        for name, stored in run.manifest["hosts"].items():
            entry, alias = redaction.outcome(stored | {"summary": None}), redaction.text(name)
            if stored["summary"] is not None and folder_name(name) not in briefs:
                entry |= {"folder": None, "status": "failed", "error": _GONE.to_json()}
            elif stored["summary"] is not None:
                summary = checked_summary(stored["summary"])
                entry["summary"] = redaction.summary(summary, briefs.get(folder_name(name)))
                entry["folder"] = folder_name(alias)
            hosts[alias] = entry
        rest: dict[str, Any] = run.manifest | {"hosts": {}, "outliers": []}
        return dict(redaction.hosts.in_json(rest) if redaction.hosts else rest) | {"hosts": hosts}

    def _add_profile(self, entry: Entry, stored: Profile, staged: Staged, place: Path) -> Profile:
        place.mkdir(parents=True)
        profile = self._redaction.profile(stored)
        write_reports(profile, place)
        self._add_beside(entry.folder, place)
        has_statements = any(server["statements"] for _, server in servers_of(profile))
        staged.profiles.append(
            Shown(
                place.as_posix(),
                self._redaction.text(entry.host),
                profile.recordings[0] if profile.recordings else Recording(),
                profile.verdict,
                without_idle(profile).sample_count,
                has_statements or any(one.query for one in profile.labels),
                bool(profile.sources or profile.disassembly),
            )
        )
        return profile

    def _add_beside(self, source: Path, place: Path) -> None:
        hosts = self._redaction.hosts
        for name in (*NATIVE_REPORTS, *RAW_DATA, WORKLOAD_LOG):
            path = source / name
            if path.is_symlink() or not path.is_file() or not path.stat().st_size:
                continue
            if not self._choices.takes(name):
                self.left_out.append(name)
            elif hosts:
                text = without_colours(path.read_text("utf-8", "replace"))
                replace = hosts.in_message if name == WORKLOAD_LOG else hosts.in_text
                (place / name).write_text(replace(text), "utf-8")
            else:
                self.linked[f"{place}/{name}"] = path
