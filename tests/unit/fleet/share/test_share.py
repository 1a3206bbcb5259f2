"""What `profremote share` puts in, and what it takes out."""

import json
import posixpath
import re
import shutil
import stat
import sys
import tarfile
import tempfile
from pathlib import Path
from urllib.parse import unquote

import pytest

from profremote.contract.profilers import PROFILERS
from profremote.fleet.share.host_names import HostNames
from profremote.fleet.share.staging import NATIVE_REPORTS, RAW_DATA
from profremote.profile.model import OWN_NAME
from profremote.recorder.profilers import profiler_class
from tests.hosts import REPOSITORY
from tests.unit.fleet.share import cases
from tests.unit.fleet.share.cases import HOST_WORDS, STATEMENT_WORDS, members, telling
from tests.unit.support import FOREIGN, cli, codes, column, cpu_profile, report, saved

BOTH = ("--replace-hosts", "--drop-statements")


@pytest.fixture(scope="module")
def runs(tmp_path_factory) -> dict[str, list[Path]]:
    folder = tmp_path_factory.mktemp("Zeus")
    before, after = (
        cases.write_fleet(folder / "Zeus_before"),
        cases.write_fleet(folder / "after", 2),
    )
    history = cases.write_history(folder)
    return {
        "two fleets": [before, after],
        "host": [before / "till-7.corp.example"],
        "history": [history],
        "one host's history, and a run of it": [history / "Zeus", *history.glob("till*/*T01*")],
    }


@pytest.fixture(scope="module")
def release(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(REPOSITORY / "tests/compatibility/fixtures/workstation.tar.xz") as archive:
        archive.extractall(folder)
    return folder / "profiles"


@pytest.fixture
def case(tmp_path) -> Path:
    return tmp_path / "case.zip"


def dead_links(path: Path) -> list[str]:
    files = members(path)
    links = [
        posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(link)))
        for name, data in files.items()
        if name.endswith(("index.html", "history.html"))
        for link in re.findall(r'(?:href|src)="(?!data:)([^"#]+)', data.decode())
    ]
    assert links
    return [link for link in links if link not in files]


def test_two_runs_come_with_their_comparison_and_an_index(runs, case):
    before, after = runs["two fleets"]
    printed = cli("share", before, after, "-o", case).text
    files = members(case)

    assert {"Zeus_before/index.html", "after/Zeus/report.txt", "diff.html"} <= set(files)
    assert files["after/Zeus/report.txt"] == (after / "Zeus/report.txt").read_bytes()
    assert "ha_rnd_next" in cases.decoded("diff.html", files["diff.html"])
    for fact in ("Opteron 6380", "6.1.0-25", "MariaDB 11.8", "No profile from vault9"):
        assert fact in files["index.html"].decode()
    assert not dead_links(case)
    assert all(Path(name).name in printed for name in files)
    assert "host names (--replace-hosts" in printed
    assert "statements without their literals" in printed


def test_the_search_finds_what_is_not_taken_out(runs, case):
    cli("share", *runs["two fleets"], "-o", case)
    found = telling(case, HOST_WORDS + STATEMENT_WORDS)

    assert set().union(*found.values()) == {*HOST_WORDS, *STATEMENT_WORDS}
    for name in ("diff.html", "after/flamegraph.html", "after/Zeus/profile.json.gz"):
        assert {"zeus", "payroll"} <= found[name]


@pytest.mark.parametrize(
    "kind", ["two fleets", "host", "history", "one host's history, and a run of it"]
)
def test_no_member_has_a_host_name_or_a_statement(runs, case, kind):
    printed = cli("share", *runs[kind], "-o", case, *BOTH).text
    # On its own, a host's folder knows none of the others.
    words = {"host": HOST_WORDS[:3] + HOST_WORDS[-2:]}.get(kind, HOST_WORDS)

    assert not telling(case, [*words, *STATEMENT_WORDS, tempfile.gettempdir() + "/"])
    assert not dead_links(case)
    assert re.search(r"host-\d: till-7.corp.example", printed)
    assert re.search(r"statement \d: UPDATE salaries", printed)


def test_each_option_takes_out_its_own(runs, case):
    run = runs["two fleets"][0]
    cli("share", run, "-o", case, "--replace-hosts", "--include-logs")
    assert set().union(*telling(case, HOST_WORDS + STATEMENT_WORDS).values()) == {*STATEMENT_WORDS}
    assert b"host-1 [address]: UPDATE" in members(case)["host-1_before/host-1/workload.log"]

    cli("share", run, "-o", case, "--drop-statements")
    assert not telling(case, STATEMENT_WORDS)
    assert telling(case, ["zeus"])


def test_the_figures_and_conclusions_outlive_the_names(runs, case):
    run = runs["two fleets"][1]
    key = json.loads(cli("share", run, "-o", case, "--json", *BOTH).data)

    for by, names in (("host", key["hosts"]), ("query", key["statements"])):
        was, now = (column(report(one, "--by", by), "total", "groups") for one in (run, case))
        assert {names.get(name, name): total for name, total in was.items()} == now
    assert column(report(case)) == column(report(run))
    assert "missing_hosts" in codes(report(case))
    scan = key["statements"][cases.SCAN]
    assert column(report(case, "--query", scan)) == column(report(run, "--query", "payroll"))
    manifest = json.loads(members(case)["after/run.json"])
    told = [one["statement"] for one in manifest["hosts"]["host-1"]["summary"]["conclusions"]]
    assert any(one.endswith(f"in a table scan: {scan}") for one in told)
    assert any("on table 1, behind session 5" in one for one in told)
    assert manifest["hosts"][key["hosts"][cases.LOST]]["error"]["code"] == "unreachable"


def test_logs_and_raw_data_only_on_request(runs, case):
    def names(*flags):
        printed = cli("share", *runs["host"], "-o", case, *flags).text
        return {Path(name).name for name in members(case)}, printed

    usual, printed = names()
    assert "workload.log (--include-logs)" in printed
    assert not telling(case, ["hunter2"])
    assert names("--include-logs")[0] - usual == {"workload.log"}
    assert names("--include-raw")[0] - usual == {"perf.data.gz"}
    assert stat.S_IMODE(case.stat().st_mode) == 0o600


@pytest.mark.parametrize("name", PROFILERS)
def test_every_profilers_files_are_known(name):
    module = vars(sys.modules[profiler_class(name).__module__])
    written = {module[key] for key in ("NATIVE_REPORT", "RAW_DATA", "DATA_FILES") if key in module}
    assert written <= {*NATIVE_REPORTS, *RAW_DATA}
    assert PROFILERS[name].raw_data in RAW_DATA


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--include-raw", "--replace-hosts"], "Leave out --include-raw"),
        (["--include-raw", "--drop-statements"], "Leave out --include-raw"),
        (["--include-logs", "--drop-statements"], "Leave out --include-logs"),
        (["-o", "-"], "must be a file"),
        (["-o", "/no/such/case.zip"], "its folder does not exist"),
    ],
)
def test_what_cannot_be_kept_is_refused(runs, case, flags, cause):
    assert cause in cli("share", *runs["host"], "-o", case, *flags, status=2).errors
    assert not list(case.parent.iterdir())


@pytest.mark.parametrize("name", ["cpu", "wall", "offcpu", "fleet", "stripped"])
def test_a_run_of_the_first_release_is_shared_whole(release, case, name):
    cli("share", release / name, "-o", case)
    assert report(case) == report(release / name)

    cli("share", release / name, "-o", case, *BOTH)
    assert not telling(case, ["db01/", '"db01"', " db01", "/tmp/release"])
    assert column(report(case)) == column(report(release / name))


def test_repeats_are_compared_as_diff_compares_them(release, case):
    again = shutil.copytree(release / "cpu", case.parent / "cpu")
    cli("share", release / "cpu", again, "-o", case)

    expected = cli("diff", release / "cpu", again).data
    assert b"2 rounds" in expected
    assert members(case)["diff.txt"] == cli("diff", case / "cpu", case / "cpu-2").data == expected


def test_runs_that_cannot_be_compared_are_shared_all_the_same(release, case):
    printed = cli("share", release / "cpu", FOREIGN / "misread/title.folded", "-o", case).text

    assert "not compared" in printed
    assert b"not compared" in members(case)["index.html"]
    assert column(report(case / "title")) == column(report(FOREIGN / "misread/title.folded"))


def test_a_damaged_run_of_a_history_is_left_out_aloud(release, case):
    history = shutil.copytree(release / "schedules/yearly", case.parent / "yearly", symlinks=True)
    (history / "db01/previous/profile.json.gz").write_bytes(b"")

    assert "cannot be read: db01/2026" in cli("share", history, "-o", case, status=3).text
    assert report(case / "yearly/db01") == report(history / "db01/latest")
    assert report(case / "yearly/db02/previous") == report(history / "db02/previous")
    assert not dead_links(case)


def test_a_run_without_a_profile_is_refused(release, case):
    assert "holds no profile" in cli("share", release / "cut", "-o", case, status=2).errors


def test_a_zip_is_shared_again(runs, case):
    second, third = case.with_name("second.zip"), case.with_name("third.zip")
    cli("share", *runs["two fleets"], "-o", case, "--include-logs")
    cli("share", case, "-o", second, *BOTH)
    printed = cli("share", second / "after/host-2", "-o", third).text

    assert not telling(second, HOST_WORDS + STATEMENT_WORDS)
    assert "diff.html" in members(second)
    assert "--replace-hosts" not in printed
    assert "would overwrite" in cli("share", case / "after", "-o", case, status=2).errors


@pytest.mark.parametrize(
    ("hosts", "text", "expected"),
    [
        ("db1 db10", "db10, DB1 and db12", "host-2, host-1 and db12"),
        ("db01", "db01-bin.01 mydb01x db01.pid", "host-1-bin.01 myhost-1x host-1.pid"),
        ("db01", "0x7fdb01 [a+0xdb01] db01.eu.corp.com:22", "0x7fdb01 [a+0xdb01] host-1:22"),
        ("a1.eu.corp.com", "a1 and lb.corp.com", "host-1 and lb.domain.invalid"),
        ("mysql", "mysql_parse mysqld mysql_slow.log", "mysql_parse mysqld host-1_slow.log"),
        ("10.0.0.5", "10.0.0.5:22 10.0.0.50", "host-1:22 10.0.0.50"),
        ("host-2 web", "host-2 web", "node-1 node-2"),
        ("", "db01", "db01"),
        ("db01", "/srv/db01.corp.com/a db01.corp.com_slow.log", "/srv/host-1/a host-1_slow.log"),
        ("api", "api.abi3.so api.corp.com.pid", "host-1.abi3.so host-1.pid"),
        ("10.0.0.5 my-db", "ip-10-0-0-5 my_db.log", "ip-host-1 host-2.log"),
        ("mysql-parse", "mysql_parse", "mysql_parse"),
    ],
)
def test_where_a_name_is_the_hosts(hosts, text, expected):
    assert HostNames(hosts.split(), ["mysql_parse(THD*)"]).in_text(text) == expected


def test_a_name_that_stays_within_a_longer_word_is_pointed_out(case):
    path = saved(case.parent, "a.json.gz", cpu_profile({"libzeus.so!zeus_poll": 9}, host="zeus"))
    assert "and stay: libzeus, zeus_poll" in cli("share", path, "-o", case, "--replace-hosts").text


def test_functions_that_are_named_like_a_host_stay_apart(case):
    counts = {"api.orders.place": 9, "api.users.find": 5, "api::run": 3, "Api::run": 2}
    path = saved(case.parent, "a.json.gz", cpu_profile(counts, host="api"))
    cli("share", path, "-o", case, "--replace-hosts")

    names = ["host-1.orders.place", "host-1.users.find", "host-1::run'", "host-1::run"]
    assert column(report(case)) == dict(zip(names, column(report(path)).values(), strict=True))


def test_a_machines_own_name_goes_with_that_of_the_inventory(case):
    def shared(own_name):
        profile = cpu_profile({"/srv/vault9-bin/libx.so!sync": 9}, host="primary")
        profile.recordings[0].details |= {OWN_NAME: own_name, "System": "Debian 12"}
        cli("share", saved(case.parent, "a.json.gz", profile), "-o", case, "--replace-hosts")
        return set().union(*telling(case, ["vault9", "corp.example", "debian 12"]).values())

    assert shared("vault9.corp.example") == {"debian 12"}
    assert shared("debian") == {"vault9", "debian 12"}


def test_it_says_when_it_knows_no_host_to_replace(case):
    printed = cli("share", FOREIGN / "misread/title.folded", "-o", case, "--replace-hosts").text
    assert "name no host" in printed


def test_a_host_whose_folder_is_gone_is_missing_and_has_no_links(release, case):
    run = shutil.copytree(release / "fleet", case.parent / "fleet")
    shutil.rmtree(run / "db02")
    cli("share", run, "-o", case)

    assert not dead_links(case)
    assert b"no longer in the run" in members(case)["fleet/index.html"]
    assert "missing_hosts" in codes(report(case))


def test_the_client_that_a_database_refused_goes_from_messages():
    text = """denied for user 'a'@'jump.corp'; no pg_hba.conf entry for host "jump", user"""
    assert "jump" not in HostNames([]).in_message(text)


def test_addresses_go_from_messages_but_versions_stay():
    text = "https://u:p@cache.corp:8/x, 10.1.2.3. fe80::1 std::add 1:10.11.14-0 6.1.0.4-1 12:30:05"
    assert HostNames([]).in_message(text) == (
        "https://[address]/x, [address]. [address] std::add 1:10.11.14-0 6.1.0.4-1 12:30:05"
    )


@pytest.mark.parametrize("host", ["cpu", "good", "done", "target", "ns", "profile", "disk"])
def test_a_host_may_be_named_like_a_keyword(host, case):
    cases.write_reports(cases.telltale(host), case.parent)
    cli("share", case.parent, "-o", case, "--replace-hosts")

    assert column(report(case, "--by", "host"), "total", "groups").keys() == {"host-1"}
    assert column(report(case, "--metric", "cpu")) == column(report(case.parent))
