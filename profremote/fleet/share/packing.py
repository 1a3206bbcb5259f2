"""Writes the zip."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from profremote import __version__
from profremote.errors import ProfremoteError
from profremote.exchange import share_zip
from profremote.exchange.paths import load_paths
from profremote.fleet.share.host_names import HostNames
from profremote.fleet.share.index_page import write_index
from profremote.fleet.share.redaction import Redaction
from profremote.fleet.share.sources import NO_HOST, Source, Sources
from profremote.fleet.share.staging import RAW_DATA, Choices, StagingFolder
from profremote.profile import store
from profremote.profile.comparison.alike import make_alike
from profremote.profile.diff import compare
from profremote.profile.model import OWN_NAME, SYSTEM, Profile
from profremote.report.html import render_diff_html
from profremote.report.text_diff import ROWS, render_diff_text

DIFF_TEXT, DIFF_PAGE = "diff.txt", "diff.html"


class Packed(NamedTuple):
    stage: StagingFolder
    redaction: Redaction
    manifest: share_zip.Manifest
    members: dict[str, int]
    """Each with its size, unpacked."""
    not_compared: str
    """Why two runs have no comparison."""


@contextlib.contextmanager
def gathered(
    paths: Sequence[str], choices: Choices, input_format: str | None = None
) -> Iterator[Sources]:
    with tempfile.TemporaryDirectory(prefix="profremote-share-") as scratch:
        sources = Sources(Path(scratch).resolve(), choices.takes)
        try:
            sources.add(paths, input_format)
            yield sources
        except ProfremoteError as error:
            for folder, (name, _) in sources.zips.items():
                error.message = error.message.replace(str(folder), name)
            raise


def pack(sources: Sources, output: Path, choices: Choices) -> Packed:
    share_zip.check_count(sum(len(source.entries) for source in sources.found))
    hosts = _host_names(sources.found) if choices.replace_hosts else None
    redaction = Redaction(hosts, choices.drop_statements)
    stage, root = StagingFolder(choices, redaction), sources.scratch / "stage"
    root.mkdir()
    with contextlib.chdir(root):
        for source in sources.found:
            stage.add(source)
        manifest = _manifest(stage, sources, choices)
        Path(share_zip.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        not_compared = _write_comparison(manifest["parts"])
        write_index(stage, manifest, Path(DIFF_PAGE).exists(), not_compared)
    written = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    files = {path.relative_to(root).as_posix(): path for path in written} | stage.linked
    return Packed(stage, redaction, manifest, _write_zip(files, output), not_compared)


def _host_names(sources: Sequence[Source]) -> HostNames:
    """All must be known first: one host's profile may name another."""
    hosts, functions = set(), set()
    own_names: dict[str, str] = {}
    for source in sources:
        hosts |= set(source.run.manifest["hosts"]) if source.run else set()
        for entry in source.entries:
            hosts |= {entry.host} - {NO_HOST}
            with contextlib.suppress(ProfremoteError):  # Staging says so.
                profile = store.load(entry.folder / store.FILE_NAME)
                hosts |= {one.host for one in profile.recordings}
                hosts |= {one.host for one in profile.labels}
                functions |= {frame.function for frame in profile.frames}
                own_names |= dict(_own_names(profile))
    return HostNames(hosts, functions, own_names)


def _own_names(profile: Profile) -> Iterator[tuple[str, str]]:
    """MariaDB names its logs after these. A default, such as `debian`, tells nothing."""
    for one in profile.recordings:
        name = one.details.get(OWN_NAME, "")
        defaults = ("", "localhost", *one.details.get(SYSTEM, "").lower().split()[:1])
        if one.host and name.lower().removesuffix(".localdomain") not in defaults:
            yield name, one.host


def _manifest(stage: StagingFolder, sources: Sources, choices: Choices) -> share_zip.Manifest:
    """What was taken out of a zip that is shared again stays out."""
    earlier = [manifest for _, manifest in sources.zips.values()] if sources.only_zips else []
    replaced = bool(earlier) and all(one["hosts_replaced"] for one in earlier)
    dropped = bool(earlier) and all(one["statements_dropped"] for one in earlier)
    return {
        "format": share_zip.FORMAT,
        "format_version": share_zip.FORMAT_VERSION,
        "profremote": __version__,
        "hosts_replaced": choices.replace_hosts or replaced,
        "statements_dropped": choices.drop_statements or dropped,
        "parts": [staged.part for staged in stage.parts],
    }


def _write_comparison(parts: Sequence[share_zip.Part]) -> str:
    """Of exactly two runs. Returns why they cannot be compared, if so."""
    if [part["kind"] for part in parts] != ["run", "run"]:
        return ""
    try:
        comparison = compare(*make_alike(*(load_paths([part["folder"]]) for part in parts)))
    except ProfremoteError as error:
        return error.message
    Path(DIFF_TEXT).write_text(render_diff_text(comparison, ROWS, False), "utf-8")
    page = render_diff_html(comparison.before, comparison.after, comparison.to_json())
    Path(DIFF_PAGE).write_text(page, "utf-8")
    return ""


def _write_zip(files: Mapping[str, Path], output: Path) -> dict[str, int]:
    """Whole or not at all. Raw data holds stack memory, so then only its owner may read it."""
    mode = 0o600 if any(Path(name).name in RAW_DATA for name in files) else 0o666
    partial = output.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
                for name in sorted(files, key=lambda name: ("/" in name, name)):
                    method = zipfile.ZIP_STORED if name.endswith(".gz") else zipfile.ZIP_DEFLATED
                    archive.write(files[name], name, method)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(output)
    except OSError as error:
        raise ProfremoteError(
            f"Cannot write {output}: {error.strerror}.", "Give -o another place."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    return {member.filename: member.file_size for member in archive.infolist()}
