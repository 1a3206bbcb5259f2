"""The comparison page, on real recordings of MariaDB."""

import json
import random
from xml.etree import ElementTree

import pytest

from profremote.fleet.schedules.history_page import write_pages
from profremote.profile import store
from profremote.profile.model import WALL_TIME
from tests.unit.fleet.runs import write_run
from tests.unit.profile.test_subtrees import AGAIN, INDEXED, READS, SCANS, WRITES
from tests.unit.support import MS, add, new_profile

SVG = "{http://www.w3.org/2000/svg}"
UPDATE = "mysql_update@mariadbd"


@pytest.fixture(scope="module")
def reads(stored):
    return stored(store.load(READS))


@pytest.fixture(scope="module")
def writes(reads):
    return reads.run("diff", "html", WRITES)


def frames(viewer):
    """The saved picture's caption, and each frame's title and colour."""
    image = ElementTree.fromstring(viewer.download("Flame graph as SVG"))
    groups = image.find(f"{SVG}g")
    found = [(one.find(f"{SVG}title").text, one.find(f"{SVG}rect").get("fill")) for one in groups]
    return " ".join(one.text for one in image.findall(f"{SVG}text")), found


def test_the_page_leads_with_the_subtree_and_goes_to_it(open_page, writes):
    viewer = open_page(writes)
    assert "mysql_update went from 0.00% to 6.96%" in viewer.page.inner_text(".answer")
    assert "as sampled" in viewer.page.inner_text(".totals")
    viewer.click("Changes")
    tiles = viewer.page.inner_text(".tiles")
    assert "CPU time by the kernel's count" in tiles and "CPU time as sampled" in tiles
    viewer.page.locator('[aria-label="What changed"] button').first.click()
    assert viewer.figures()["name"] == "mysql_update" and viewer.figures()["New"] > 0


def test_a_picture_has_both_sides_and_paints_only_what_is_real(open_page, writes, reads):
    caption, found = frames(open_page(writes))
    assert "before 4." in caption and "after 4.252 s" in caption and "grey is noise" in caption
    grey = found[0][1]
    assert all(title.endswith("; noise)") == (fill == grey) for title, fill in found)
    assert "mysql_update (before 0.000 s, 0.00%; after 0.296 s, 6.96%; new)" in dict(found)
    viewer = open_page(reads.run("diff", "html", AGAIN))
    assert {fill for _, fill in frames(viewer)[1]} == {grey}
    assert "noise" in viewer.page.inner_text(".options .legend, .legend")


@pytest.mark.parametrize("state", [{"focus": UPDATE}, {"root": UPDATE, "absolute": 1}])
def test_a_new_function_in_focus_is_still_new(open_page, writes, state):
    _, found = frames(open_page(writes, **state))
    assert "mysql_update (before 0.000 s, 0.00%; after 0.296 s, 6.96%; new)" in dict(found)
    assert found[0][0].endswith("; new)")


def test_a_vanished_function(open_page, stored):
    page, scan = stored(store.load(SCANS)).run("diff", "html", INDEXED), "rr_sequential@mariadbd"
    viewer = open_page(page, view="source", fn=scan)
    assert "only in BEFORE" in viewer.page.inner_text("main")
    viewer = open_page(page, view="callers", fn=scan, focus=scan)
    assert viewer.rows("Callers")[0]["total_judged"] == "vanished"


@pytest.mark.parametrize("width", [780, 600])
def test_a_narrow_table_keeps_names_inclusive_change_and_its_cursor(open_page, writes, tab, width):
    size = tab.viewport_size
    tab.set_viewport_size({"width": width, "height": 800})
    try:
        viewer = open_page(writes, view="changes")
        viewer.press(*["ArrowDown"] * 20)
        row = viewer.table("Changes").locator("tr[aria-current]")
        name, total = (row.locator(f'[data-column="{one}"]') for one in ("name", "total"))
        assert name.bounding_box()["width"] > 180 and total.is_visible()
        assert row.locator('[data-column="total_judged"]').is_visible()
        assert 0 < row.bounding_box()["y"] < 800 - 20
    finally:
        tab.set_viewport_size(size)


def drawn(dice, rounds, growth):
    """Functions whose changes range from none to plain, with kernel time, waits and drift."""
    profile = new_profile(WALL_TIME, mode="wall", kernel_recorded=True)
    for number in range(rounds):
        for fn in range(40):
            count = round((20 + 9 * fn) * (1 + growth * (fn % 5)) * dice.uniform(0.93, 1.07))
            stack = f"main;group{fn % 10};{'[kernel]!' * (fn % 3 == 0)}f{fn}"
            wait = {"state": "lock"} if fn % 7 == 0 else {}
            period = MS * (1 + fn % 2)
            add(
                profile,
                stack,
                count * period,
                count=count // 2 if wait else count,
                round=number,
                **wait,
            )
    return profile


@pytest.mark.parametrize("rounds", [1, 3])
def test_the_page_judges_as_the_command_does(open_page, stored, rounds):
    dice = random.Random(rounds)
    before, after = stored(drawn(dice, rounds, 0)), stored(drawn(dice, rounds, 1))
    expected = json.loads(before.run("diff", "json", after.path).read_text())["functions"]
    rows = open_page(before.run("diff", "html", after.path), view="functions").rows()
    own = {one["name"]: one["self_change"] for one in expected}
    assert {one["name"]: one["self_judged"] for one in rows} == own
    assert {one["name"]: one["total_judged"] for one in rows} == {
        one["name"]: one["total_change"] for one in expected
    }
    assert "noise" in own.values() and sum(one != "noise" for one in own.values()) >= 2


def test_the_history_marks_a_shift_and_opens_any_comparison(tab, tmp_path):
    for hour, path in enumerate((READS, AGAIN, WRITES)):
        (write_run(tmp_path, hour, {"any": 1}) / store.FILE_NAME).write_bytes(path.read_bytes())
    write_pages(tmp_path / "schedules/hourly")
    for row, said in ((0, "mysql_update"), (1, "No subtree's share changed")):
        tab.goto((tmp_path / "schedules/hourly/history.html").as_uri())
        assert "with its callees" in tab.locator(".shifts tbody tr").first.inner_text()
        run = tab.locator(".runs tbody tr").nth(row)
        assert ("shift" in run.inner_text()) == (row == 0)
        run.get_by_role("link", name="changes").click()
        assert said in tab.inner_text('[aria-label="What changed"]')
