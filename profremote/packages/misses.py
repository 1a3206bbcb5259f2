"""Debuginfo that could not be had, remembered so that the next run does not look for it again."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from profremote.contract.findings import Finding, of_symbols
from profremote.contract.wording import packed, unpacked
from profremote.packages.ledger import write_json
from profremote.symbols.debug_files import cache_folder
from profremote.symbols.tools import has_source_tools
from profremote.text import name_some

FORMAT_VERSION = 1
_HOUR = 3600


class Miss(NamedTuple):
    name: str
    """Of the file that has no symbols."""
    code: str
    cause: str
    fix: str


def path() -> Path:
    return cache_folder().parent / "misses.json"


def load() -> dict[str, Any]:
    """`misses` by build-id and `lists` of packages that were dealt with, as far as they still hold.

    Each entry names the `settings` it holds for: with another archive it is worth a new try.
    """
    state: dict[str, Any] = {"misses": {}, "lists": {}}
    try:
        stored = unpacked(json.loads(path().read_bytes()))
        if stored["format_version"] == FORMAT_VERSION:
            for part in ("misses", "lists"):
                entries = stored[part].items()
                state[part] = {key: item for key, item in entries if item["until"] > time.time()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        pass  # It is only a cache.
    return state


def for_controller() -> dict[str, Any]:
    """With all else by which the controller tells whether an installation is worth a playbook."""
    return {**load(), "root": os.geteuid() == 0, "has_tools": has_source_tools()}


def remember(
    settings: str, misses: Mapping[str, Miss], found: Iterable[str], listed: Iterable[str]
) -> None:
    state = load()
    for build_id in found:
        state["misses"].pop(build_id, None)
    for build_id, miss in misses.items():
        state["misses"][build_id] = {
            **miss._asdict(),
            "settings": settings,
            "until": _until([miss]),
        }
    for name in listed:
        state["lists"][name] = {"settings": settings, "until": _until(misses.values())}
    if state["misses"] or state["lists"] or path().exists():
        write_json(path(), packed({"format_version": FORMAT_VERSION, **state}))


def holds(entry: Mapping[str, Any] | None, settings: str) -> bool:
    return entry is not None and entry["settings"] == settings


def findings(build_ids: Iterable[str], state: Mapping[str, Any] | None = None) -> list[Finding]:
    """Why these builds have no debuginfo. How much that matters is for `unknown_symbols` to say."""
    return explain(recall(build_ids, state))


def recall(build_ids: Iterable[str], state: Mapping[str, Any] | None = None) -> list[Miss]:
    misses = (state or load())["misses"]
    entries = (misses[build_id] for build_id in build_ids if build_id in misses)
    return [Miss(*(entry[name] for name in Miss._fields)) for entry in entries]


def explain_among(
    earlier: Collection[Finding], misses: Collection[Miss], sampled: Iterable[Miss] = ()
) -> list[Finding]:
    """An earlier finding with the code and fix of a miss gives way, since it may name other files.
    If it was for another cause, that is told anew from the misses of all `sampled` modules."""
    renewed = {(miss.code, miss.fix) for miss in misses} & {(one.code, one.fix) for one in earlier}
    causes = {miss.cause for miss in misses}
    others = [one for one in sampled if (one.code, one.fix) in renewed and one.cause not in causes]
    kept = [one for one in earlier if (one.code, one.fix) not in renewed]
    return [*kept, *explain(others), *explain(misses)]


def explain(misses: Iterable[Miss]) -> list[Finding]:
    """One finding for each cause."""
    names: dict[Miss, list[str]] = {}
    for miss in sorted(misses):
        names.setdefault(miss._replace(name=""), []).append(miss.name)
    return [
        of_symbols.no_debuginfo(miss.code, name_some(files), miss.cause, miss.fix)
        for miss, files in names.items()
    ]


def _until(misses: Iterable[Miss]) -> int:
    hours = 1 if any(miss.code in of_symbols.PASSING_MISSES for miss in misses) else 24
    return int(time.time()) + hours * _HOUR
