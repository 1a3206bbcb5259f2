"""Waiting time: a thread computes for 1 s, sleeps for 2 s and waits 1 s on a lock."""

import pytest

from profremote.profile.filters import Filters, apply_filters
from tests.browser import profiles
from tests.browser.viewer import assert_same_functions, pick

PARTS = [f"{part}_{kind}" for part in ("user", "system") for kind in ("self", "total")]


@pytest.fixture(scope="module")
def profile(stored):
    return stored(profiles.waiting())


@pytest.fixture(scope="module")
def page(profile):
    return profile.page()


def test_each_function_has_user_system_waiting_and_wall_time(open_page, profile, page):
    viewer = open_page(page, view="functions")
    report = profile.report()
    assert_same_functions(viewer, report, *PARTS)
    assert pick(viewer.rows(), "name", "offcpu_self", "offcpu_total") == pick(
        report["functions"], "name", "waiting_self", "waiting_total"
    )
    columns = ("name", "total", "user_total", "system_total", "offcpu_total", "wait")
    assert ("work", 2e9, 0.75e9, 0.25e9, 1e9, "lock") in pick(viewer.rows(), *columns)

    for caption, part in (("User", "user"), ("System", "system"), ("Waiting", "waiting")):
        viewer.page.click(f'.filters [data-id="{caption}"]')
        expected = [row for row in report["functions"] if row[f"{part}_total"]]
        assert pick(viewer.rows(), "name", "self", "total") == pick(
            expected, "name", f"{part}_self", f"{part}_total"
        )
        assert viewer.total == report[f"{part}_total"]
    viewer.press("t", "t")
    assert_same_functions(viewer, profile.report("--metric", "cpu"), *PARTS)


def test_idle_threads_are_set_aside_in_sight(open_page, profile, page):
    viewer = open_page(page, view="functions", metric="offcpu")
    assert viewer.value(".switch .tag") == profile.report()["idle"]["total"] == 4e9
    viewer.page.click('.filters [data-id="Thread"]')
    viewer.page.get_by_role("checkbox", name="pool").check()
    viewer.click("Show idle threads")
    viewer.click("Clear filters")
    assert_same_functions(viewer, profile.report("--idle", "--metric", "offcpu"))
    viewer.page.click('.segmented [data-id="State"]')
    assert pick(viewer.rows(), "name", "self") == [("idle", 4e9), ("lock", 1e9), ("sleep", 2e9)]
    states = profile.report("--idle", "--metric", "offcpu")["states"]
    assert pick(viewer.rows(), "name", "self") == pick(states, "name", "total")
    viewer.row("sleep").click()
    assert pick(viewer.rows(), "name", "self") == [("main", 0), ("nap", 2e9)]


def test_the_kind_of_wait_tops_the_function_that_waited(open_page, profile, page):
    viewer = open_page(page)
    assert viewer.hover_frame(1, 0.5)["name"] == "main"
    assert viewer.waits(".tooltip") == {"sleep": 2e9, "lock": 1e9}
    nap = {"name": "nap", "tags": [], "Inclusive": 2e9, "Exclusive": 2e9}
    assert viewer.hover_frame(2, 0.2) == nap
    assert viewer.hover_frame(3, 0.2) == {"name": "sleep (waiting)", "tags": [], "Inclusive": 2e9}

    viewer.click("Call tree")
    rows = pick(viewer.rows("Call tree"), "depth", "name", "self", "total")
    assert {(2, "lock_table", 1e9, 1e9), (3, "lock (waiting)", 0, 1e9)} < set(rows)
    viewer.click("Invert")
    roots = [row for row in viewer.rows("Call tree") if row["depth"] == 0]
    assert [row["name"] for row in roots] == [
        "sleep (waiting)",
        "lock (waiting)",
        "work",
        "sys_write",
    ]

    viewer.click("Flame graph")
    viewer.page.mouse.click(*viewer.frame_point(1, 0.4))
    viewer.click("Keep only these waits")
    viewer.click("Functions")
    assert_same_functions(viewer, profile.report("--state", "lock"))
    viewer.row("work").click()
    assert viewer.waits(".function-heading") == {"lock": 1e9}


def test_a_long_wait_is_spread_over_its_span(open_page, profile, page):
    viewer = open_page(page, view="timeline", range="2.5..3.25")
    assert pick(viewer.rows(), "name", "self")[::2] == [("lock_table", 0.25e9), ("nap", 0.5e9)]
    assert_same_functions(viewer, profile.report("--from", "2.5", "--to", "3.25"))
    for across, kinds in ((0.1, []), (0.6, ["sleep"]), (0.9, ["lock"])):
        viewer.page.mouse.move(*viewer.plot_point("Chart over time", across))
        assert "Threads running or waiting: 1 " in viewer.page.inner_text(".tooltip")
        assert list(viewer.waits(".tooltip")) == kinds


def test_a_diff_shows_the_wait_that_vanished(open_page, profile, stored):
    after = stored(apply_filters(profiles.waiting(), Filters(ignore=["lock_table"])))
    viewer = open_page(profile.run("diff", "html", after.path), invert=1, widths="before")
    frame = viewer.hover_frame(1, 0.4)
    # As in `diff`, one wait in one round is too little to call that more than noise.
    assert (frame["name"], frame["After"], frame["Noise"]) == ("lock (waiting)", 0, -1e9)
