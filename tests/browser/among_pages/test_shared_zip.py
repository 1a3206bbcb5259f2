"""A shared zip, unpacked, as its reader sees it."""

import zipfile

from playwright.sync_api import expect

from tests.unit.fleet.share import cases
from tests.unit.support import cli

PATIENTLY = {"timeout": 60_000}


def test_the_index_leads_to_every_page_and_none_names_a_host(tab, tmp_path):
    runs = [cases.write_fleet(tmp_path / name, seed) for seed, name in enumerate(("old", "new"))]
    cli("share", *runs, "-o", tmp_path / "case.zip", "--replace-hosts", "--drop-statements")
    with zipfile.ZipFile(tmp_path / "case.zip") as archive:
        archive.extractall(tmp_path / "case")
    index, body = (tmp_path / "case/index.html").as_uri(), tab.locator("body")

    tab.goto(index)
    expect(body).to_contain_text("in a table scan: statement", **PATIENTLY)
    expect(body).to_contain_text("Opteron 6380", **PATIENTLY)
    for link, shown in (
        ("the comparison", "Changes"),
        ("The fleet page", "It failed: unreachable."),
        ("flamegraph.html", "in a table scan: statement"),
    ):
        tab.goto(index)
        tab.get_by_role("link", name=link).first.click()
        expect(body).to_contain_text(shown, **PATIENTLY)
        text = body.inner_text().lower()
        assert not [word for word in cases.HOST_WORDS + cases.STATEMENT_WORDS if word in text]


def test_a_lone_run_and_a_historys_comparison_lead_up(tab, tmp_path):
    history = cases.write_history(tmp_path)
    cli("share", history / "Zeus", next(history.glob("till*/*T01*")), "-o", tmp_path / "case.zip")
    with zipfile.ZipFile(tmp_path / "case.zip") as archive:
        archive.extractall(tmp_path / "case")

    for pattern, link, heading in (
        ("*/*/flamegraph.html", "All shared profiles", "Shared profiles"),
        ("*/*/*/changes.html", "History", "Schedule"),
    ):
        tab.goto(next((tmp_path / "case").glob(pattern)).as_uri())
        tab.get_by_role("link", name=link).click()
        expect(tab.locator("h1")).to_contain_text(heading, **PATIENTLY)
