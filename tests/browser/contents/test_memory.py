"""A profile in bytes: the page, the report and a comparison give the same sizes."""

from profremote.profile.model import HELD, TOUCHED
from profremote.units import KB
from tests.browser.viewer import assert_same_functions
from tests.unit.support import add, new_profile


def growth(leaks):
    profile = new_profile(HELD, TOUCHED, mode="memory", event="page-faults")
    for step in range(leaks):
        add(profile, "main;leak", 64 * KB, 64 * KB, time=step * 10**7)
        add(profile, "main;churn", 0, 640 * KB, time=step * 10**7)
    return profile


def test_sizes_agree(open_page, stored):
    before, after = stored(growth(320)), stored(growth(640))
    viewer = open_page(before.page(), view="functions")
    assert_same_functions(viewer, before.report())
    assert "20.00 MB held" in viewer.page.inner_text(".totals")
    assert "20.00 MB of memory gained" in before.run("report", "text").read_text()
    viewer.page.click('.filters [data-id="Touched"]')
    assert_same_functions(viewer, before.report("--metric", "touched"))

    text = before.run("diff", "text", after.path).read_text()
    assert "20.00 MB 40.00 MB +100.0% unknown memory gained" in " ".join(text.split())
    viewer = open_page(before.run("diff", "html", after.path), view="changes")
    assert "20.00 MB → 40.00 MB" in viewer.page.inner_text(".tile:has-text('Memory')")
