"""What limits the server, and the machine's figures, on the page."""

import pytest

from profremote.profile.diagnosis.ranking import conclude
from tests.unit.profile.test_diagnosis import FULL, server

HOG = "<img src=x>"


@pytest.fixture(scope="module")
def crowded(stored):
    profile = server(
        figures=FULL | {"cpu.steal": 40}, waits={"runnable": 2}, others=[{"name": HOG, "cpus": 6}]
    )
    profile.samples.time_ns = [number * 10**8 for number in range(len(profile.samples))]
    machine = profile.recordings[0].observed["machine"]
    machine["spans"] = [[0, 5], [5, 7.5], [7.5, 10]]
    machine["series"]["disk.sda.bytes"] = {
        "caption": "sda",
        "unit": "bytes/s",
        "mean": 1536,
        "values": [None, 6144, 0],
    }
    profile.recordings[0].conclusions = conclude(profile)
    return stored(profile)


def test_the_page_opens_with_the_first_statement_and_leads_to_all(open_page, crowded):
    statements = [one["statement"] for one in crowded.report()["recordings"][0]["conclusions"]]
    viewer = open_page(crowded.page())
    assert viewer.page.inner_text(".answer b") == statements[0]
    assert HOG in statements[0]
    viewer.click("1 more")
    assert viewer.page.locator(".card .conclusion b").all_inner_texts() == statements


def test_a_figure_is_drawn_under_its_time(open_page, crowded):
    page = open_page(crowded.page(), view="timeline").page
    row = page.locator('.series[data-key="disk.sda.bytes"]')
    assert row.locator("p").inner_text() == "sda mean 1.5 KB/s, peak 6.0 KB/s"
    chart, bar = (
        page.locator(".plots .plot").first.bounding_box(),
        row.locator("rect").bounding_box(),
    )
    left, width = chart["x"] + 46, chart["width"] - 46  # The chart's own axis is that wide.
    assert (bar["x"], bar["width"]) == pytest.approx((left + width / 2, width / 4), abs=2)
