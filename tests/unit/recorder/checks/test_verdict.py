import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profremote.contract.findings import of_samples
from profremote.contract.options import Options
from profremote.profile.model import (
    CPU_TIME,
    WAITING_TIME,
    WALL_TIME,
    Frame,
    Labels,
    Module,
    Profile,
    Recording,
)
from profremote.recorder.checks import cpu_time
from profremote.recorder.checks.verdict import judge
from profremote.recorder.journal import Journal, RoundNotes
from profremote.recorder.profilers.base import Capture

MS = 1_000_000


@pytest.fixture(autouse=True, scope="module")
def ticks_of_4_ms():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu_time, "TIMER_TICK_NS", 4 * MS)
        yield


def sampled(ms, period=1, metrics=(CPU_TIME,), wait_ms=0, **recording):
    """Running samples that add up to `ms`, and one wait."""
    profile = Profile(
        recordings=[Recording(**{"profiler": "perf", "event": "cpu-clock:u", **recording})]
    )
    for metric in metrics:
        profile.add_metric(metric)
    frame = profile.frames.intern(Frame("work", profile.modules.intern(Module("/bin/server"))))
    stack = profile.stacks.intern((frame,))
    if count := int(ms / period):
        weights = [count * period * MS * (metric != WAITING_TIME) for metric in metrics]
        profile.add_sample(stack, profile.labels.intern(Labels()), weights, count=count)
    if wait_ms:
        weights = [wait_ms * MS * (metric != CPU_TIME) for metric in metrics]
        profile.add_sample(stack, profile.labels.intern(Labels(state="lock")), weights)
    return profile


def findings(profile, user, system=0, elapsed=None, options=Options(), journal=(), **capture):  # noqa: B008
    notes = RoundNotes(0, (elapsed or user + system) * MS, user * MS, system * MS)
    record = Journal("run", "db01", {}, options.has_workload, rounds=[notes], **dict(journal))
    found = judge(Capture(profile, **capture), record, options)
    assert all(finding.message and finding.fix for finding in found)
    return {finding.code: finding for finding in found}


def grades(*arguments, **named):
    return {code: finding.grade for code, finding in findings(*arguments, **named).items()}


@given(st.integers(20, 600_000), st.integers(0, 600_000), st.floats(-2.5, 2.5), st.booleans())
def test_the_noise_of_sampling_is_no_finding(user, system, deviations, per_process):
    profile = sampled(max(10, user + deviations * (10 * user) ** 0.5), period=10)
    found = findings(profile, user, system, per_process=per_process)
    assert found.keys().isdisjoint({"missing_cpu_time", "excess_cpu_time"})


@given(st.integers(2000, 600_000), st.floats(0.01, 0.8), st.booleans())
def test_a_missed_busy_thread_always_shows(user, covered, per_process):
    found = findings(sampled(user * covered), user, user // 20, per_process=per_process)
    assert ("--scope cpu" in found["missing_cpu_time"].fix) == per_process


def test_the_grade_follows_how_much_is_missing():
    assert grades(sampled(9800), 10_000) == {}
    assert grades(sampled(5000), 10_000) == {"missing_cpu_time": "degraded"}
    assert grades(sampled(1000), 10_000) == {"missing_cpu_time": "unusable"}
    assert grades(sampled(15_000), 10_000) == {"excess_cpu_time": "degraded"}


def test_like_is_compared_with_like():
    assert grades(sampled(1000), 1000, 500) == {"system_time": "good"}
    assert grades(sampled(1000), 1000, 9000) == {"system_time": "degraded"}
    assert grades(sampled(10_000, kernel_recorded=True), 1000, 9000) == {}
    assert grades(sampled(9000, kernel_recorded=True, event="cpu-clock:k"), 1000, 9000) == {}
    assert grades(sampled(10_000), 1000, 9000, includes_system_time=True) == {}
    assert "missing_cpu_time" in grades(sampled(1000, kernel_recorded=True), 1000, 9000)


def test_short_lives_are_missed_only_by_events_on_processes():
    """Figures of pgbench -C. With whole CPUs, it is the kernel's count that is off."""
    missed = findings(sampled(1500), 2010, 3410, processes_born=725, per_process=True)
    assert "725 processes were born" in missed["missing_cpu_time"].message
    assert missed["missing_cpu_time"].grade == "degraded"

    whole = sampled(1170, period=2)
    assert "missing_cpu_time" not in findings(whole, 1840, 2100, processes_born=577)
    assert "too high for 577 processes" in whole.recordings[0].details["CPU check"]


def test_a_brief_run_on_a_busy_host_stays_good_and_states_its_margin():
    profile = sampled(0)
    for _ in range(60):
        profile.add_sample(0, profile.labels.intern(Labels()), [MS // 2])
    rounds = [RoundNotes(0, 30 * MS, 30 * MS, 0, switches=1000)]
    found = judge(Capture(profile), Journal("run", "db01", {}, False, rounds=rounds), Options())
    assert "to 22 points" in profile.recordings[0].details["Margin"]
    assert {one.code: one.grade for one in found} == {
        "few_samples": "good",
        "pulled_in_step": "good",
    }


@pytest.mark.parametrize(("skipped_ms", "code"), [(0, "missing_cpu_time"), (9000, "late_timer")])
def test_times_are_scaled_only_where_skipped_ticks_explain_the_gap(skipped_ms, code):
    profile = sampled(24_000, kernel_recorded=True)
    assert grades(profile, 19_000, 11_000, skipped_ns=skipped_ms * MS) == {code: "degraded"}
    assert sum(profile.samples.weights[0]) == (30_000 if skipped_ms else 24_000) * MS


def test_few_samples_go_by_weight():
    assert grades(sampled(30), 30) == {"few_samples": "degraded"}
    assert "up to 10 points" in findings(sampled(100), 100)["few_samples"].message
    burst_then_slow = sampled(500)
    burst_then_slow.add_sample(0, 0, [4000 * MS], count=40)
    assert "540 samples of unequal" in findings(burst_then_slow, 4500)["few_samples"].message


def test_waiting_is_pointed_out_only_when_it_was_not_recorded():
    slow = {"elapsed": 10_000, "options": Options(workload_cmd="query")}
    assert "--mode wall" in findings(sampled(20), 20, **slow)["mostly_waiting"].fix
    assert "mostly_waiting" not in findings(sampled(20), 20, elapsed=10_000)
    for metrics in ([WALL_TIME, CPU_TIME, WAITING_TIME], [WAITING_TIME, CPU_TIME], [WAITING_TIME]):
        assert findings(sampled(20, metrics=metrics, wait_ms=9980), 20, **slow) == {}


def test_wall_time_has_its_cpu_part_checked():
    half = sampled(2000, metrics=[WALL_TIME, CPU_TIME], wait_ms=2000)
    assert grades(half, 4000) == {"missing_cpu_time": "degraded"}
    assert grades(sampled(0, metrics=[WAITING_TIME], wait_ms=500), 4000, 4000) == {}


@pytest.mark.parametrize(
    ("user", "system", "how", "said"),
    [
        (0, 0, {}, "was idle .* Record while it is busy"),
        (0, 0, {"options": Options(workload_cmd="id")}, "was idle .* no cache answered"),
        (0, 0, {"journal": {"workload_status": 127}}, "launched command failed"),
        (70, 0, {}, "used only 70 ms of CPU time in .* more work"),
        (900, 0, {"options": Options(event="cycles")}, "never fired. Leave out --event"),
        (0, 900, {"options": Options(kernel=False)}, "in the kernel. .*out --no-kernel"),
        (0, 900, {"options": Options(profiler="gprofng")}, "--profiler perf --kernel"),
        (900, 0, {"options": Options(event="major-faults")}, "never occurred"),
        (900, 0, {"options": Options(mode="offcpu")}, "no wait .* --mode wall"),
    ],
)
def test_no_samples_has_its_likely_cause(user, system, how, said):
    finding = findings(sampled(0), user, system, elapsed=1000, **how)["no_samples"]
    assert finding.grade == "unusable"
    assert re.search(said, f"{finding.message} {finding.fix}")


def test_slow_waking_is_named_on_a_host_without_an_idle_cpu_too():
    usage = cpu_time.Usage(500 * MS, 6950 * MS, 20_000 * MS, True, 1, 0, 0, 200_000)
    capture = Capture(sampled(4730, kernel_recorded=True))
    [finding] = cpu_time.check_cpu_time(capture, usage, Options())
    assert "wait less often" in finding.fix


def test_waking_does_not_excuse_the_switches_that_events_on_threads_miss():
    """Figures of two threads that pass a byte on one CPU, beside an idle one."""
    usage = cpu_time.Usage(400 * MS, 1600 * MS, 2000 * MS, True, 1, 0, 2000 * MS, 700_000)
    capture = Capture(sampled(1330, kernel_recorded=True), per_process=True)
    [finding] = cpu_time.check_cpu_time(capture, usage, Options(scope="process"))
    assert (finding.grade, "context switch" in finding.message) == ("degraded", True)
    assert "--scope cpu" in finding.fix


def test_an_early_end_degrades_unless_it_was_asked_for():
    assert grades(sampled(900), 900, journal={"ended_by": "stopped"}) == {"ended_early": "good"}
    full = findings(sampled(900), 900, journal={"ended_by": "disk_full"})["ended_early"]
    assert (full.grade, "/var/tmp" in full.message) == ("degraded", True)


@pytest.mark.parametrize(
    ("switches", "cause", "grade"),
    [(200_000, "the time to wake a CPU", "degraded"), (1000, "perf was held up", "unusable")],
)
def test_slow_waking_is_named_only_where_the_switches_can_explain_the_gap(switches, cause, grade):
    usage = cpu_time.Usage(2000 * MS, 1000 * MS, 20_000 * MS, True, 1, 0, 30_000 * MS, switches)
    capture = Capture(sampled(500, kernel_recorded=True))
    [finding] = cpu_time.check_cpu_time(capture, usage, Options())
    assert cause in finding.message
    assert finding.grade == grade


def test_samples_that_were_all_dropped_are_not_blamed_on_the_timer():
    profile = sampled(0)
    profile.verdict.findings.append(of_samples.LOST_SAMPLES(share=1, records="9", fix="Wait."))
    found = findings(profile, 900)["no_samples"]
    assert ("dropped" in found.message, found.fix) == (True, "Wait.")


def test_no_higher_rate_is_advised_than_the_profiler_takes_or_keeps():
    def advises_it(rate, *earlier):
        profile = sampled(100)
        profile.verdict.findings += earlier
        options = Options.resolve({"target": "db", "profiler": "py-spy", "frequency": rate})
        return "--frequency" in findings(profile, 100, options=options)["few_samples"].fix

    assert advises_it(500)
    assert not advises_it(1000)
    assert not advises_it(500, of_samples.THROTTLED(times="9 times", fix="Slow down."))
