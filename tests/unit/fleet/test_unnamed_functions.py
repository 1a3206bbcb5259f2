"""Functions that go by their offset: over a schedule's runs, and among a fleet's hosts."""

from profremote.fleet.pages.outliers import find_outliers
from profremote.fleet.schedules.history import HostHistory
from profremote.fleet.schedules.history_charts import Timeline
from profremote.fleet.schedules.history_page import write_pages
from profremote.profile.digest.overview import by_function
from profremote.profile.digest.shares import Shares
from profremote.profile.unnamed import as_one
from tests.unit.fleet.runs import write_run
from tests.unit.profile.test_unnamed import MOVED, SHOP, SWAPPED, stripped

OLDER = ("", {"": 5000, "scan": 5000})
FIRST = ("aa", {0x10: 3000, 0x20: 2000, "scan": 5000})
REBUILT = ("bb", {0x20: 3000, 0x30: 2000, "scan": 5000})


def history_of(parent, *runs):
    for hour, (build, samples) in enumerate(runs):
        write_run(parent, hour, samples, build=build)
    host = HostHistory.of(parent, "hourly", "db01")
    shifts = write_pages(host.path.parent)["db01"]
    points, changed = host.points()
    assert not changed
    return points, shifts, (host.path / "history.html").read_text()


def test_neither_an_upgrade_of_ours_nor_a_new_build_is_a_shift(tmp_path):
    points, shifts, _ = history_of(tmp_path, OLDER, OLDER, FIRST, FIRST, REBUILT, REBUILT)
    assert shifts == []
    curves = Timeline(points).functions(shifts).curves
    assert {one.function[0]: (len(one.places), one.latest) for one in curves} == {
        "scan": (6, 50),
        "[mariadbd+0x20]": (2, 30),
        "[mariadbd+0x30]": (2, 20),
    }


def test_a_shift_within_one_build_names_the_function(tmp_path):
    grown = ("aa", {0x10: 5000, 0x20: 2000, "scan": 3000})
    _, shifts, page = history_of(tmp_path, OLDER, FIRST, FIRST, grown)
    assert [one[2:6] for one in shifts] == [
        ("[mariadbd+0x10]", "mariadbd", 30, 50),
        ("scan", "mariadbd", 50, 30),
    ]
    assert '<code>[mariadbd+0x10]</code> <code class="dim">under main</code></a>' in page


def test_a_shift_between_builds_names_the_module(tmp_path):
    slower = ("bb", {0x20: 5000, 0x30: 2000, "scan": 3000})
    points, shifts, _ = history_of(tmp_path, FIRST, FIRST, slower)
    assert shifts[0][2:6] == ("[mariadbd]", "mariadbd", 50, 70)
    whole = Timeline(points).functions(shifts).curves[0]
    assert (whole.function[0], len(whole.places), whole.latest) == ("[mariadbd]", 3, 70)


def outliers_among(*profiles):
    hosts = {f"db{n}": Shares.of(by_function(one, "db"), 10_000) for n, one in enumerate(profiles)}
    return find_outliers(hosts)


def test_an_outlier_is_found_among_the_hosts_of_its_build():
    rebuilt = [stripped(MOVED, "bb")] * 4
    (found,) = outliers_among(stripped(SWAPPED), stripped(), stripped(), *rebuilt)
    assert found[:5] == ("db0", "[shopd+0x10]", "shopd", 40, 20)
    assert found.named_caller["name"] == "sort"


def test_another_build_is_no_outlier_unless_its_unnamed_code_takes_longer():
    peers = [stripped()] * 3
    assert outliers_among(stripped(MOVED, "bb"), as_one(stripped()), *peers) == []
    (found,) = outliers_among(stripped({**MOVED, "main;scan": 0}, "bb"), *peers)
    assert found[:5] == ("db0", "[shopd]", "shopd", 100, 60)


def test_the_module_is_not_named_beside_the_function_that_explains_it():
    slow = stripped({**SHOP, "main;sort;0x10": 5000, "main;scan": 1000})
    assert [one.function for one in outliers_among(slow, *[stripped()] * 3)] == ["[shopd+0x10]"]


def test_a_shift_that_no_one_function_explains_names_the_module(tmp_path):
    """As when it is spread over many, or lies in code without unwind data."""
    usual = ("aa", {0x10: 100, "": 1900, "scan": 8000})
    grown = ("aa", {0x10: 100, "": 6900, "scan": 3000})
    _, shifts, _ = history_of(tmp_path, usual, usual, grown)
    assert shifts[0][2:6] == ("[mariadbd]", "mariadbd", 20, 70)
