"""The viewer on functions that go by their offset."""

from tests.unit.profile.test_unnamed import stripped


def callers_shown(viewer):
    script = "all => all.map((one) => [one.closest('td').dataset.value, one.textContent])"
    return dict(viewer.page.locator(".named-caller").evaluate_all(script))


def test_the_named_caller_is_the_report_s_and_follows_the_filters(open_page, stored):
    page = stored(stripped()).page()
    viewer = open_page(page, view="functions")
    assert callers_shown(viewer) == {"[shopd+0x10]": "under sort", "[shopd+0x20]": "75% under sort"}
    viewer = open_page(page, view="functions", focus="scan@shopd")
    assert callers_shown(viewer) == {"[shopd+0x20]": "under scan"}


def test_all_unnamed_code_can_be_hidden_in_its_callers(open_page, stored):
    viewer = open_page(stored(stripped()).page(), view="functions")
    viewer.row("[shopd+0x10]").click(button="right")
    viewer.page.click("text=Hide its unnamed code")
    viewer.settle()
    assert viewer.state["hidden"] == "[shopd]@shopd"
    shown = {row["name"]: row["self"] for row in viewer.rows()}
    assert shown == {"sort": 5e9, "scan": 5e9, "main": 0}
