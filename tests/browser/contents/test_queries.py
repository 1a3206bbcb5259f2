"""The page's statements are the command line's, and each opens its flame graph."""

import pytest

from tests.unit.recorder.observers.queries.simulation import LOOKUP, SCAN, UPDATE, shop


@pytest.fixture(scope="module")
def database(stored):
    return stored(shop(seconds=10)[0])


@pytest.mark.parametrize(
    ("state", "words"), [({}, ()), ({"range": "2..5"}, ("--from", "2s", "--to", "5s"))]
)
def test_the_totals_are_those_of_the_report(database, open_page, state, words):
    page = open_page(database.page(), view="queries", **state)
    expected = {
        row["name"]: row["total"] for row in database.report("--by", "query", *words)["groups"]
    }

    assert {row["name"]: row["self"] for row in page.rows("Queries")} == expected


def test_a_statement_opens_its_flame_graph(database, open_page):
    page = open_page(database.page(), view="queries")
    assert LOOKUP in page.table("Queries").inner_text()
    assert page.rows("Lock waits")[0]["lock"] == "row lock on stock"

    page.row(SCAN, "Queries").click()
    assert page.state == {"view": "flame", "query": SCAN}
    assert page.total == database.report("--query", SCAN)["total"]

    page.page.go_back()
    page.row(UPDATE, "Queries").click()
    page.click("Show all statements")
    assert page.state == {"view": "queries"}


def test_a_narrow_window_keeps_the_statements_their_margins_and_the_waits(database, open_page):
    page = open_page(database.page(), view="queries")
    try:
        page.page.set_viewport_size({"width": 600, "height": 800})
        page.reload()
        assert page.row(SCAN, "Queries").bounding_box()["width"] > 300
        for table, column in (("Queries", "margin"), ("Lock waits", "waited")):
            assert page.table(table).locator(f'[data-column="{column}"]').first.is_visible()
    finally:
        page.page.set_viewport_size({"width": 1280, "height": 800})
