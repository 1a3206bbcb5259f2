"""index.html: where the reader of a shared zip begins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from profremote.exchange.share_zip import Manifest
from profremote.fleet.pages.templates import load_template
from profremote.fleet.share.staging import Shown, StagingFolder
from profremote.profile.model import KERNEL_RELEASE, PROFILER_VERSION, RECORDED_BY, SYSTEM
from profremote.text import listed

PAGE = "index.html"
_MOST_ROWS = 200
_VERSIONS = (SYSTEM, KERNEL_RELEASE, PROFILER_VERSION, RECORDED_BY)


def write_index(
    stage: StagingFolder, manifest: Manifest, compared: bool, not_compared: str
) -> None:
    template = load_template("share.html.j2", link=quote, listed=listed, systems=_systems)
    page = template.render(
        parts=stage.parts,
        manifest=manifest,
        compared=compared,
        not_compared=not_compared,
        most_rows=_MOST_ROWS,
        files_in=lambda folder: _files_in(folder, stage),
    )
    Path(PAGE).write_text(page, "utf-8")


def _files_in(folder: str, stage: StagingFolder) -> list[str]:
    linked = (Path(member).name for member in stage.linked if member.startswith(f"{folder}/"))
    return sorted({*linked, *(path.name for path in Path(folder).iterdir())})


def _systems(profiles: Sequence[Shown]) -> dict[str, dict[str, list[str]]]:
    """By caption and value, the hosts that have it."""
    systems: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for one in profiles:
        details, observed = one.recording.details, one.recording.observed
        facts = {caption: details[caption] for caption in _VERSIONS if caption in details}
        if "machine" in observed:
            facts |= observed["machine"]["facts"]
        if "queries" in observed:
            servers = observed["queries"]["servers"]
            facts["Database"] = listed(f"{each['product']} {each['version']}" for each in servers)
        for caption, value in facts.items():
            systems[caption].setdefault(value, []).append(one.host)
    return systems
