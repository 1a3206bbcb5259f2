"""A shared zip as a PATH. The fixture is of format version 1, and is never written again."""

import gzip
import json
import random
import shutil
import struct
import tarfile
import zipfile

import pytest

from profremote.errors import UsageError
from profremote.exchange import share_zip
from profremote.exchange.paths import load_paths
from profremote.profile.functions import function_table
from tests.hosts import REPOSITORY
from tests.unit.fleet.share.cases import members
from tests.unit.support import FIXTURES, cli, codes, column, report

CASE, RUN = FIXTURES / "formats/share-1.zip", FIXTURES / "formats/run-1"
PROFILE = "run-1/db01/profile.json.gz"


def altered(folder, changes: dict, method=zipfile.ZIP_DEFLATED):
    """The fixture without its pages. None removes a member."""
    files = {name: data for name, data in members(CASE).items() if not name.endswith(".html")}
    with zipfile.ZipFile(path := folder / "case.zip", "w", method) as archive:
        for name, data in (files | changes).items():
            if data is not None:
                archive.writestr(name, data)
    return path


def manifest(**changes) -> dict:
    return {"share.json": json.dumps(json.loads(members(CASE)["share.json"]) | changes)}


def part(*profiles) -> dict:
    return manifest(parts=[{"folder": "run-1", "kind": "run", "profiles": profiles}])


def test_a_zip_of_version_1_reads_as_its_folders_do():
    assert report(CASE / "run-1") == report(RUN)
    assert report(CASE / "run-1", "--host", "db02") == report(RUN, "--host", "db02")
    assert report(CASE / PROFILE) == report(CASE / "run-1/db01") == report(RUN / "db01")
    for words in (["export", "--format", "folded"], ["diff", RUN / "db02"]):
        assert cli(*words, CASE / "run-1/db01").data == cli(*words, RUN / "db01").data
    history = CASE / "yearly/db01"
    assert report(history / "latest") == report(history / "20261229T104951Z-48855c")


def test_several_runs_are_added_up_aloud_and_none_twice():
    whole = report(CASE)

    assert "merged_runs" in codes(whole) - codes(report(CASE / "run-1"))
    assert "add up 3 runs" in cli("diff", CASE, RUN).errors
    assert whole["samples"] == sum(report(CASE / one)["samples"] for one in ("run-1", "yearly"))
    assert report(CASE, CASE / "run-1", CASE / PROFILE)["samples"] == whole["samples"]
    assert column(report(CASE.read_bytes())) == column(whole)


def test_a_wrong_name_lists_the_right_ones():
    assert f"It holds {CASE}/run-1, {CASE}/yearly." in cli("report", CASE / "x", status=2).errors


def test_symbolize_names_the_frames_in_a_zip(tmp_path):
    with tarfile.open(REPOSITORY / "tests/compatibility/fixtures/workstation.tar.xz") as archive:
        archive.extractall(tmp_path)
    case, run = tmp_path / "case.zip", tmp_path / "profiles/stripped"
    cli("share", run, RUN, "-o", case, "--replace-hosts")
    assert "only on this machine" in cli("symbolize", case, status=2).errors
    assert "middle" not in column(report(case / "stripped"))

    for path in (case / "stripped", run):
        printed = cli("symbolize", path, "--debuginfo-from", tmp_path / "symbols").text
        assert f"Rewrote {path}/" in printed
    files = members(case)
    assert column(report(case / "stripped")) == column(report(run))
    assert all(b"middle" in files[f"stripped/{one}"] for one in ("host-1/report.txt", "run.json"))
    assert "run-1/host-2/report.txt" in files
    assert json.loads(files["share.json"])["hosts_replaced"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"share.json": None}, "not one that `profremote share` wrote"),
        ({"share.json": "[" * 10**5}, "malformed"),
        (manifest(format_version=2), "Upgrade profremote"),
        (manifest(parts=[]), "malformed"),
        (part("run-1/.."), "malformed"),
        (part("/etc/x"), "malformed"),
        (part("run-1/db01", "run-1/db01"), "malformed"),
        (part(*(f"run-1/{number}" for number in range(20_001))), "at most 20,000"),
        ({PROFILE: None}, "is missing"),
        ({PROFILE: b"\x1f\x8b"}, "case.zip"),
        ({PROFILE: gzip.compress(b"{}")}, f"case.zip/{PROFILE} is JSON, but not"),
    ],
)
@pytest.mark.parametrize("command", ["report", "share"])
def test_a_bad_zip_is_refused_with_its_cause(tmp_path, command, changes, cause):
    path = altered(tmp_path, changes)
    assert cause in cli(command, path, "-o", tmp_path / "out", status=2).errors


def test_bombs_are_refused(tmp_path, monkeypatch):
    def refusal(changes, *method):
        return cli("report", altered(tmp_path, changes, *method), status=2).errors

    blanks = b" " * (70 << 20)
    assert "the limit for a zip of its size" in refusal({"run-1/run.json": blanks})
    assert "limit of 500 times" in refusal({PROFILE: gzip.compress(blanks)})
    assert "another method" in refusal({}, zipfile.ZIP_BZIP2)
    # Each is within the limits of a profile, and the zip packs them once more.
    padded = gzip.compress(gzip.decompress(members(CASE)[PROFILE]) + blanks[: 40 << 20])
    changes = {f"run-1/{host}/profile.json.gz": padded for host in ("db01", "db02")}
    assert "the limit for a zip of its size" in refusal(changes)
    monkeypatch.setattr(share_zip, "MAX_LISTING_BYTES", 100_000)
    assert "list of members" in refusal({f"{number:0200}": b"" for number in range(500)})


def test_a_member_is_never_larger_than_it_says(tmp_path):
    path = altered(tmp_path, {"run-1/run.json": b" " * 10**6})
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 10**6), struct.pack("<I", 10)))
    assert "run.json cannot be unpacked" in cli("report", path, status=2).errors


def test_nothing_is_written_outside_and_no_foreign_page_is_passed_on(tmp_path):
    secret, outside = tmp_path / "secret", tmp_path / "perf-report.txt"
    secret.write_text("hunter2")
    changes = {str(outside): "x", "../" * 20 + str(outside): "x", "run-1/index.html": "planted"}
    path = altered(tmp_path, changes | {"run-1/db01/perf-report.txt": None})
    link = zipfile.ZipInfo("run-1/db01/perf-report.txt")
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(link, str(secret))
    cli("share", path, "-o", tmp_path / "again.zip")

    assert not outside.exists()
    everything = b"".join(members(tmp_path / "again.zip").values())
    assert b"hunter2" not in everything
    assert b"planted" not in everything


def test_a_link_in_a_run_folder_is_not_followed(tmp_path):
    run = shutil.copytree(RUN, tmp_path / "run")
    (run / "db01/workload.log").unlink(missing_ok=True)
    (run / "db01/workload.log").symlink_to(__file__)
    cli("share", run, "-o", tmp_path / "case.zip", "--include-logs")
    assert "run/db01/workload.log" not in members(tmp_path / "case.zip")


def test_damage_is_refused_or_changes_no_figure(tmp_path):
    path = altered(tmp_path, {})
    whole, expected, chance = path.read_bytes(), column(report(RUN)), random.Random(1)
    listing = whole.index(b"PK\x01\x02")
    for turn in range(150):
        data, at = bytearray(whole), chance.randrange(listing if turn % 2 else 4, len(whole))
        data[at] ^= 1 << chance.randrange(8)
        path.write_bytes(data if turn % 10 else whole[:at])
        try:
            profile = load_paths([str(path / "run-1")])
        except UsageError:
            continue
        assert {row.name: row.self for row in function_table(profile) if row.self} == expected
