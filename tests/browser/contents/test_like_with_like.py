"""What the viewer says of estimates, and of a comparison that left the kernel out."""

from profremote.profile import store
from tests.unit.profile.test_like_with_like import OLD, SAME, counted


def test_estimated_cycles_are_marked(open_page, stored):
    viewer = open_page(stored(counted()).page())
    assert "estimated" not in viewer.page.inner_text(".totals")
    viewer.click("cycles (estimated)")
    assert "cycles (estimated)" in viewer.page.inner_text(".totals")
    assert viewer.total == 10**9
    assert viewer.hover_frame(2, 0.5)["tags"] == ["estimated"]


def test_a_comparison_shows_no_kernel_time_that_only_one_side_has(open_page, stored):
    viewer = open_page(stored(store.load(OLD)).run("diff", "html", SAME), view="changes")
    said = viewer.page.inner_text("body")
    assert "Its time in the kernel is left out" in said
    assert "parse" in said
    assert "[kernel" not in said
