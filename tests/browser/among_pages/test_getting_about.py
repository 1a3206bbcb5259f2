"""The fleet page and the history, and the ways between them and the flame graphs."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from profremote.errors import ProfremoteError
from profremote.fleet.schedules.history_page import write_pages
from profremote.profile.model import WALL_TIME
from profremote.profile.verdict import UNUSABLE
from tests.browser.sites import (
    FLAW,
    LONG_NAME,
    USUAL,
    assert_readable,
    fleet_run,
    links_of_graph,
    live_links,
    scheduled_run,
    visit,
)
from tests.unit.fleet.runs import SAMPLE_NS

ODD, LONG = "db 4/#%", "db05.eu-central-1.prod.example.com"
DEAD = ProfremoteError("Connection refused.", "Start sshd.")
CUT_OFF = ProfremoteError("It fell behind.", "Check the host's load.")
PATIENTLY = {"timeout": 120_000}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    hosts = {
        "db01": {"samples": USUAL},
        "db02": {"samples": USUAL | {"rare_Callee": 1}, "findings": [FLAW]},
        "db03": DEAD,
        ODD: {"samples": USUAL | {"rescan": 250}},
        LONG: {"samples": USUAL, "error": CUT_OFF},
    }
    return fleet_run(tmp_path_factory.mktemp("fleet") / "run #1", hosts)


@pytest.fixture
def runs(tmp_path):
    """Five of one host. The fourth has no samples."""
    mixes = [USUAL, USUAL | {"scan": 1001}, USUAL | {LONG_NAME: 1500}, {}, USUAL | {"scan": 999}]
    made = [
        scheduled_run(tmp_path, hour, mix, host=ODD, findings=[FLAW] * (hour == 2))
        for hour, mix in enumerate(mixes)
    ]
    write_pages(made[0].parents[1])
    return made


def assert_hosts(tab, *names):
    cells = tab.locator("#hosts tbody tr:visible th")
    expect(cells).to_have_text([name + " outlier" * (name == ODD) for name in names], **PATIENTLY)


def row_of(tab, host):
    return tab.locator("#hosts tbody tr", has_text=host)


def assert_graph_total(tab, samples):
    total = tab.frame_locator("#merged").locator(".totals")
    expect(total).to_have_attribute("data-value", str(samples * SAMPLE_NS), **PATIENTLY)


def follow(tab, caption, folder):
    tab.get_by_role("link", name=caption).click()
    tab.wait_for_url(f"**/{folder.name}/flamegraph.html*")
    return links_of_graph(tab)


@pytest.mark.firefox_too
def test_the_embedded_graph_leaves_the_keyboard_and_keeps_its_view(tab, run):
    visit(tab, run / "index.html")
    assert_graph_total(tab, 8251)
    assert tab.evaluate("[document.activeElement.tagName, scrollY]") == ["BODY", 0]
    tab.keyboard.press("Space")
    tab.wait_for_function("scrollY > 0")

    graph = tab.frame_locator("#merged")
    graph.locator('.tabs [data-id="Functions"]').click()
    graph.locator("nav input").fill("parse")
    tab.wait_for_function("location.hash.includes('parse')")
    for host, samples in (("db02", 2001), (ODD, 2250)):
        row_of(tab, host).get_by_text("show below").click()
        assert_graph_total(tab, samples)
    assert tab.evaluate("document.activeElement.tagName") != "IFRAME"
    address = "#" + tab.evaluate("location.hash").lstrip("#")
    for again in (lambda: None, tab.reload, lambda: visit(tab, run / "index.html", address)):
        again()
        assert_graph_total(tab, 2250)
        assert graph.locator('.tabs [aria-selected="true"]').inner_text() == "Functions"
        assert graph.locator("nav input").input_value() == "parse"
        assert graph.locator(".place").count() == 0


@pytest.mark.firefox_too
def test_the_filter_finds_any_function_and_survives_back(tab, run):
    visit(tab, run / "index.html")
    tab.fill("#filter", tab.inner_text("#outliers .function a"))
    assert_hosts(tab, ODD)
    tab.fill("#filter", "flame graph")
    assert_hosts(tab)
    assert tab.is_visible("#no-match")
    tab.fill("#filter", "main")
    tab.click("#hosts th button:text('Host')")
    tab.click("#hosts th button:text('Host')")
    assert_hosts(tab, LONG, "db02", "db01", ODD)
    tab.fill("#filter", "RARE_c")
    assert_hosts(tab, "db02")
    assert "has rare_Callee" in row_of(tab, "db02").inner_text()

    row_of(tab, "db02").get_by_text("flame graph").click()
    assert links_of_graph(tab) == ["All hosts"]
    tab.evaluate("history.back()")
    assert_hosts(tab, "db02")
    assert tab.input_value("#filter") == "RARE_c"
    tab.fill("#filter", "main")
    assert_hosts(tab, LONG, "db02", "db01", ODD)


def test_a_fleet_s_findings_have_their_fixes_and_fit(tab, run):
    visit(tab, run / "index.html")
    for host, fix in (("db02", FLAW.fix), (LONG, CUT_OFF.fix)):
        row_of(tab, host).locator("summary").click()
        assert fix in row_of(tab, host).inner_text()
    assert DEAD.fix in row_of(tab, "db03").inner_text()
    figures = {"#hosts .functions": 150, "#outliers .function": 150, "#outliers .share": 30}
    assert_readable(tab, run / "index.html", figures | {"#hosts .reports": 60})


def test_a_host_s_graph_links_up_only_beside_its_fleet(tab, run, tmp_path):
    (odd,) = run.glob("db%204*")
    for page in (odd / "flamegraph.html", run / "flamegraph.html"):
        visit(tab, page)
        tab.get_by_role("link", name="All hosts").click()
        assert "5 hosts" in tab.inner_text("h1:has(.done)")
    (tmp_path / "latest").symlink_to(run)
    visit(tab, tmp_path / "latest/db01/flamegraph.html")
    assert links_of_graph(tab) == ["All hosts"]

    visit(tab, shutil.copytree(run / "db01", tmp_path / "db01") / "flamegraph.html")
    assert links_of_graph(tab) == []
    visit(tab, shutil.copytree(run, tmp_path / "renamed") / "index.html")
    row_of(tab, "db01").get_by_text("flame graph").click()
    assert links_of_graph(tab) == ["All hosts"]


@pytest.mark.firefox_too
def test_a_page_that_is_copied_alone_has_no_dead_link(tab, run, runs, tmp_path):
    (tmp_path / "alone").mkdir()
    for page in (runs[0].parent / "history.html", run / "index.html"):
        visit(tab, page)
        assert live_links(tab) and not tab.is_visible("#gone")
        shutil.copy(page, tmp_path / "alone/copy.html")
        visit(tab, tmp_path / "alone/copy.html")
        assert live_links(tab) == set() and tab.is_visible("#gone")
    expect(tab.locator("#merged")).to_be_hidden(**PATIENTLY)
    shutil.copy(runs[1] / "flamegraph.html", tmp_path / "alone")
    visit(tab, tmp_path / "alone/flamegraph.html")
    assert links_of_graph(tab) == []


def test_a_fleet_without_outliers_or_a_graph_says_why(tab, tmp_path):
    def words(name, **hosts):
        visit(tab, fleet_run(tmp_path / name, hosts) / "index.html")
        return tab.inner_text("body")

    fine, flawed = {"samples": USUAL}, FLAW._replace(grade=UNUSABLE)
    said = words("a", a=fine, b=fine, c={"samples": USUAL, "metric": WALL_TIME})
    assert "no three of these 3 are alike" in said and "measured wall, unlike most" in said
    said = words("b", a=DEAD, b={"samples": {}}, c={"samples": USUAL, "findings": [flawed]})
    assert "Of 3 hosts, none gave a usable one" in said and "No samples" in said
    assert "no host has a profile that can be merged" in said and "Left out (unusable): c." in said
    assert "no host gave a profile" in words("c", a=DEAD, b=DEAD)


@pytest.mark.firefox_too
def test_from_run_to_run_past_those_that_are_gone(tab, runs):
    visit(tab, runs[0] / "flamegraph.html", "#view=functions&search=scan")
    assert links_of_graph(tab) == ["History", "Later →"]
    assert follow(tab, "Later", runs[1]) == ["History", "← Earlier", "Later →"]
    assert tab.input_value("nav input") == "scan"
    shutil.rmtree(runs[2])
    assert follow(tab, "Later", runs[4]) == ["History", "← Earlier"]
    follow(tab, "Earlier", runs[1])

    shutil.rmtree(runs[0])
    tab.get_by_role("link", name="Earlier").click()
    expect(tab.locator("#no-step")).to_contain_text("No earlier run", **PATIENTLY)
    tab.locator(".runs tbody tr").last.scroll_into_view_if_needed()
    expect(tab.locator(".runs tbody tr:has(a[href])")).to_have_count(3, **PATIENTLY)

    write_pages(runs[0].parents[1])
    visit(tab, runs[1] / "flamegraph.html")
    assert links_of_graph(tab) == ["History", "Later →"]
    visit(tab, runs[0].parent / "latest/flamegraph.html")
    tab.get_by_role("link", name="History").click()
    assert tab.locator(".runs tbody").inner_text().count("text") == 3


def test_the_zoom_stays_on_its_function_in_a_run_with_other_functions(tab, tmp_path):
    mixes = USUAL, USUAL | {"a_new_one": 70}
    first, second = (scheduled_run(tmp_path, hour, mix) for hour, mix in enumerate(mixes))
    write_pages(first.parents[1])
    visit(tab, first / "flamegraph.html", "#search=parse")
    tab.click('[data-id="Next match"]')
    follow(tab, "Later", second)
    assert tab.is_visible('[data-id="Reset zoom"]')
    expect(tab.locator(".details .name")).to_have_text("parse", **PATIENTLY)


def test_another_host_is_shown_without_the_last_ones_thread(tab, run):
    visit(tab, run / "index.html", "#graph=tid%3Dworker-9%2B(9%2Bon%2Bdb01)")
    row_of(tab, "db02").get_by_text("show below").click()
    assert_graph_total(tab, 2001)


def test_the_history_leads_to_its_one_host_and_gives_each_fix(tab, runs, tmp_path):
    schedule, data = runs[0].parents[1], runs[0].parent / "history.json"
    stored = json.loads(data.read_text())
    del stored["runs"][2]["fixes"]  # As release 0.1.0 stored it.
    data.write_text(json.dumps(stored))
    write_pages(schedule)

    visit(tab, schedule / "history.html")
    tab.get_by_role("link", name=ODD).click()
    tab.wait_for_selector("a:text('All hosts')")
    tab.click(".runs summary.degraded")
    assert FLAW.fix in tab.inner_text(".runs")
    assert "No samples" in tab.inner_text(".runs")

    scheduled_run(tmp_path, 0, USUAL, host=LONG)
    write_pages(schedule)
    figures = {"#hosts .function": 130, ".runs .function": 130, ".shifts .function": 130}
    assert_readable(tab, schedule / "history.html", figures)


def test_a_history_with_nothing_to_show_says_why(tab, tmp_path):
    only = scheduled_run(tmp_path, 0, {})
    pruned, damaged = (scheduled_run(tmp_path, 0, USUAL, host=name) for name in ("db02", "db03"))
    write_pages(only.parents[1])
    shutil.rmtree(pruned)
    (damaged / "profile.json.gz").write_text("damaged")
    write_pages(only.parents[1])
    visit(tab, only.parents[1] / "history.html")
    said = tab.inner_text("body")
    assert "this is the only run" in said and "These runs have no samples" in said
    assert "db02 is left out: none of its runs is kept" in said
    assert "db03 is left out: the files of 1 run cannot be read" in said
    assert [path.name for path in pruned.parent.iterdir()] == ["history.json"]
