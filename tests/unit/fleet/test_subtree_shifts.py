"""The history and the fleet, on real recordings whose change lies in no one function."""

import shutil

from profremote.fleet.pages.outliers import find_outliers
from profremote.fleet.schedules.history_page import write_pages
from profremote.profile import store
from profremote.profile.digest.shares import Shares, precision
from profremote.profile.model import WALL_TIME
from tests.unit.fleet.runs import write_run
from tests.unit.fleet.test_fleet import profile_of
from tests.unit.profile.test_subtrees import AGAIN, INDEXED, READS, SCANS, UPDATES, USUAL, WRITES
from tests.unit.support import cpu_profile


def history(parent, *profiles):
    runs = [write_run(parent, hour, {"any": 1}) for hour in range(len(profiles))]
    for run, profile in zip(runs, profiles, strict=True):
        store.save(profile, run / store.FILE_NAME)
    return runs, write_pages(runs[0].parents[1])["db01"]


def test_the_history_names_what_diff_names(tmp_path):
    runs, shifts = history(tmp_path, *map(store.load, (READS, AGAIN, WRITES)))
    assert {one.run for one in shifts} == {runs[2].name}
    assert (shifts[0].function, shifts[0].before, shifts[0].inclusive) == ("mysql_update", 0, True)
    assert [(run / "changes.html").exists() for run in runs] == [False, True, True]


def test_a_subtree_that_always_swings_is_no_shift(tmp_path):
    assert history(tmp_path, *map(cpu_profile, [USUAL, USUAL | UPDATES] * 3))[1] == []


def test_comparisons_follow_the_runs_and_are_made_once(tmp_path):
    runs, shifts = history(tmp_path, *map(cpu_profile, [USUAL | UPDATES, USUAL, USUAL | UPDATES]))
    folder, page = runs[0].parents[1], runs[2] / "changes.html"
    written = page.stat().st_ino
    assert write_pages(folder)["db01"] == shifts and page.stat().st_ino == written
    page.unlink()
    assert write_pages(folder)["db01"] == shifts and page.exists()
    shutil.rmtree(runs[1])
    write_run(tmp_path, 3, {"a": 100}, metric=WALL_TIME)
    assert write_pages(folder)["db01"] == []
    assert (folder / "history.html").read_text().count("changes.html") == 1


def test_runs_that_diff_refuses_are_listed_with_its_reason(tmp_path):
    runs, _ = history(tmp_path, cpu_profile(USUAL), cpu_profile({";": 10_000}))
    page = (runs[0].parent / "history.html").read_text()
    assert "has no symbols" in page and "changes.html" not in page


def outliers(*profiles):
    return find_outliers(
        {f"db{n}": Shares.of(one, precision(one)) for n, one in enumerate(profiles)}
    )


def test_the_host_without_its_index_is_named_at_the_scan():
    found = outliers(*map(store.load, (SCANS, INDEXED, INDEXED)))
    assert (found[0].host, found[0].function, found[0].inclusive) == ("db0", "rr_sequential", True)


def test_a_host_is_not_among_its_own_peers():
    mixes = ({"main;spin": spin, "main;work": 10_000 - spin} for spin in (6000, 1000, 1200))
    (found,) = outliers(*map(profile_of, mixes))
    assert found[:5] == ("db0", "spin", "mysqld", 60, 11)
