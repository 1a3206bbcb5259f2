"""Processes that come and go before they can be judged are in the profile, once advice is taken."""

import re

import pytest

from tests.integration.following.support import AS_ROOT, ns_by
from tests.integration.main_job.advice.circumstances import advised, while_held_up

pytestmark = pytest.mark.slow

FOR_EVER = 10_000_000
# So few and so small that perf's buffers hold them while the recorder is held up.
SPARINGLY = (*AS_ROOT, "--frequency", "200", "--call-graph", "fp")


@pytest.fixture(scope="module")
def site(open_site):
    return open_site()


@pytest.mark.parametrize("target", [("--target", "/usr/local/bin/blink"), ("--match", "blink 1")])
def test_a_bare_name_tells_a_process_that_has_ended(site, target):
    site.install("blink")
    work = (*SPARINGLY, "--workload-cmd", while_held_up("blink 100"))
    with site.running(f"blink {FOR_EVER}", stopped=True) as old:
        doubted = site.run(*target, *work, status=None)
        note = doubted.findings["too_brief_to_judge"]
        assert "blink" in note["message"]
        assert ("in place of --match" in note["fix"]) == ("--match" in target)
        cured = site.run(*advised(note["fix"]), *work)
    assert "too_brief_to_judge" not in cured.findings
    assert len(ns_by(cured, "pid").keys() - {old}) == 1


@pytest.mark.parametrize(
    ("name", "forks", "cause"),
    [("a-name-that-is-cut-short", 0, "ended or became"), ("spark", 2000, "kernel dropped")],
)
def test_their_parent_or_the_whole_host_where_no_name_would_do(site, name, forks, cause):
    site.install(name)
    order, done = (f"/tmp/{name}.{step}" for step in ("order", "done"))
    site.host.run(["mkfifo", order, done])
    serve = f"while read -r < {order}; do {name} 100 > {done}; done"
    burst = f"taskset 1 sh -c 'for n in $(seq {forks}); do (:); done'"
    job = f"echo > {order}; cat {done}"
    work = (
        *SPARINGLY,
        "--workload-cmd",
        while_held_up(f"{job}; {burst}") + "; sleep 0.2; /bin/true",
    )
    with (
        site.running(f"{name} {FOR_EVER}", stopped=True),
        site.running(["bash", "-c", serve]) as parent,
    ):
        note = site.run("--target", name, *work, status=None).findings["too_brief_to_judge"]
        assert cause in note["message"]
        assert re.findall(r"--\w+", note["fix"]) == ["--pid", "--all", "--target"]
        for cure in (("--pid", parent), ("--all",)):
            cured = site.run(*cure, *work)
            assert "too_brief_to_judge" not in cured.findings
            assert "sixty" in cured.shares()
