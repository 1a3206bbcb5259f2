"""Rates, buffers and scopes, for hosts of sizes that the tests do not have."""

import itertools
import os
import resource

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profremote.contract.options import Options
from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.perf import cycles
from profremote.recorder.profilers.perf.events import Event
from profremote.recorder.profilers.perf.notes import Notes
from profremote.recorder.profilers.perf.sampling import plan, scope
from profremote.recorder.profilers.perf.sampling.pace import Counts, Pace, stages_for
from profremote.recorder.profilers.perf.sampling.sampler import RoundData
from profremote.system import naps, procfs
from profremote.units import KB, MB

WORKLOAD = {"workload_cmd": "true"}


def options(**flags):
    return Options.resolve({"target": "x", **flags})


def simulate(cpus, own, others=0, seconds=60, delivers=1e9, loses_at=(), limit=100_000, **flags):
    """The rate at each moment, on whole CPUs of which `own` and `others` are busy."""
    chosen = options(**(flags or WORKLOAD))
    pace = Pace(stages_for(chosen), cpus, True, own + others, bool(chosen.frequency))
    rate, counts, rates = pace.rate(limit), Counts(), {}
    while counts.seconds < seconds:
        rates[counts.seconds] = rate
        step = 0.03 if rate > 997 or pace.is_new else 0.25
        ticks = min(rate, delivers) * step
        lost = any(counts.seconds <= moment < counts.seconds + step for moment in loses_at)
        periods = min(rate * step, 4 * ticks) * cpus
        counts = counts.plus(
            Counts(
                step, own * ticks, others * ticks, cpus * ticks, periods, cpus * rate * step, lost
            )
        )
        pace.observe(counts, rate)
        if (new := pace.rate(limit, rate)) != rate:
            rate = new
            pace.changed()
    return rates, counts


def rate_at(rates, moment):
    return rates[max(time for time in rates if time <= moment)]


@pytest.mark.parametrize("cpus", [1, 2, 12, 64, 256])
def test_a_target_on_one_cpu_gets_the_steady_rate_on_any_host(cpus):
    rates, _ = simulate(cpus, own=1)
    assert rates[0] >= min(4987, 80_000 / cpus)
    assert rates[0] * cpus <= 160_000
    assert rate_at(rates, 60) == 99


@given(st.sampled_from([8, 64, 256]), st.floats(0.01, 1), st.floats(0, 1))
def test_the_data_does_not_grow_with_the_busy_cpus(cpus, busy, own_part):
    own, others = cpus * busy * own_part, cpus * busy * (1 - own_part)
    rates, counts = simulate(cpus, own, others, seconds=120)
    assert counts.own <= 120 * 1000 + 5000
    assert counts.own + counts.others <= 120 * 3200 + 20_000
    assert rate_at(rates, 120) >= min(99, 400 / (own or 0.01), 1280 / (own + others))


def test_an_idle_host_is_not_woken_fast_for_long():
    rates, _ = simulate(8, own=0)
    assert [rate_at(rates, moment) for moment in (1, 6, 16, 31)] == [4987, 997, 331, 99]


@pytest.mark.parametrize("flags", [WORKLOAD, {"frequency": 999}])
def test_one_loss_does_not_lower_the_rate_for_good(flags):
    rates, _ = simulate(2, own=1, loses_at=[20], **flags)
    usual = rate_at(rates, 19)
    assert rate_at(rates, 20.5) == usual // 2
    assert rate_at(rates, 23) == rate_at(rates, 60) == usual


def test_a_stall_that_two_cpus_tell_of_lowers_the_rate_once():
    pace, rate = Pace(stages_for(options(frequency=1000)), 2, True, 1, True), 1000
    found = []
    for seconds, trouble in (
        (0.5, 0),
        (1, 700),
        (1.02, 700),
        (1.04, 1400),
        (1.5, 1400),
        (1.6, 1500),
    ):
        pace.observe(Counts(seconds, trouble=trouble), rate)
        found.append(rate := pace.rate(100_000, rate))
    assert found == [1000, 500, 500, 500, 500, 250]


def test_a_backlog_lowers_the_rate_before_anything_is_lost():
    pace = Pace(stages_for(options(**WORKLOAD)), 2, True, 1, False)
    pace.observe(Counts(0.05, own=100), 4987, crowded=True)
    assert pace.rate(100_000, 4987) == 1246


@pytest.mark.parametrize(
    ("whole_cpus", "awaited", "rate"), [(True, False, 5), (False, False, 99), (True, True, 99)]
)
def test_whole_cpus_are_hardly_sampled_until_the_word_comes(whole_cpus, awaited, rate):
    pace = Pace(stages_for(options(**WORKLOAD)), 2, whole_cpus, 1, False)
    pace.may_rest_long = awaited
    assert pace.resting_rate(100_000) == rate


@pytest.mark.parametrize(
    ("rates", "told"),
    [
        ([5, 997, 331, 99], "997 Hz for 1 s, then 331 Hz for 1 s, then 99 Hz for 1 s"),
        ([5, 99, 49, 99], "99 Hz for 2 s, 49 Hz for 1 s, by turns"),
    ],
)
def test_rates_are_told_in_their_order_or_said_to_recur(rates, told):
    changes = [(second * 10**9, rate) for second, rate in enumerate(rates)]
    notes = Notes(0, rounds=[RoundData([], "all CPUs", changes)])
    assert notes.describe_sampling([Window(10**9, 4 * 10**9)]) == f"{told}; on all CPUs"


def slow_pace(cpus):
    pace = Pace(stages_for(options(**WORKLOAD)), cpus, True, 1, False)
    pace.host_limit = 124
    return pace


def test_a_slow_host_with_many_cpus_begins_low_and_rises_only_while_that_stays_cheap():
    assert slow_pace(2).rate(100_000) > 99
    pace, rates = slow_pace(12), [49]
    assert pace.rate(100_000) == 49
    for second in range(1, 9):
        pace.observe(Counts(second, cost_seconds=0.25 * min(second, 2)), rates[-1])
        rates.append(pace.rate(100_000, rates[-1]))
    assert max(rates[:4]) < 60
    assert rates[-1] >= 99


def test_a_backlog_on_a_slow_host_lowers_even_the_steady_rate():
    pace = slow_pace(2)
    pace.observe(Counts(1), 99, crowded=True)
    assert pace.rate(100_000, 99) <= 33


def test_a_rate_that_the_host_cannot_deliver_is_left_at_once_and_seldom_tried_again():
    rates, _ = simulate(12, own=1, delivers=110, frequency=4000)
    assert rate_at(rates, 0.5) <= 125
    moments = sorted(rates)
    spans = itertools.pairwise(moments)
    assert sum(end - start for start, end in spans if rates[start] > 200) < 1.5


@pytest.mark.parametrize("flags", [WORKLOAD, {"frequency": 999}])
def test_the_jittered_rate_stays_under_the_kernel_s_limit(flags):
    rates, _ = simulate(2, own=1, limit=250, **flags)
    assert 1.4 * max(rates.values()) < 250


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        (WORKLOAD, [4987, 997, 331, 99]),
        ({"duration": "500ms"}, [4987, 997, 331, 99]),
        ({}, [997, 331, 99]),
        ({"frequency": 250}, [250]),
        ({"when_cpu": 80, "lookback": "10s"}, [99]),
        ({"mode": "offcpu"}, [1]),
    ],
)
def test_only_the_rates_that_can_help_are_used(flags, rates):
    assert [stage.rate for stage in stages_for(options(**flags))] == rates


@pytest.mark.parametrize(
    ("cpus", "lockable", "samples"),
    [(2, None, 400), (64, None, 120), (256, None, 30), (16, 16 * 512 * KB + 64 * KB, 15)],
)
def test_buffers_hold_many_samples_within_the_memory_that_we_may_use(
    monkeypatch, cpus, lockable, samples
):
    monkeypatch.setattr(procfs, "cpu_count", lambda: cpus)
    monkeypatch.setattr(plan, "lockable_bytes", lambda _: lockable)
    size = plan.buffer_bytes(options(), 4987)
    assert cpus * size <= (lockable or 256 * MB)
    assert size // (33 * KB) >= samples
    assert plan.rate_for_buffer(options(), size) > 997


@pytest.mark.parametrize(("cpus", "threads"), [(2, 10), (64, 128), (2, 10_000), (256, 10_000)])
def test_no_perf_gets_more_events_than_its_pipe_can_name(monkeypatch, cpus, threads):
    monkeypatch.setattr(procfs, "cpu_count", lambda: cpus)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 524_288))
    monkeypatch.setattr(scope, "_busiest_first", lambda _: list(range(1, threads + 1)))
    target = [procfs.process(1)._replace(threads=threads)]
    parts = scope.divided(scope.on_processes(target), target, 5)
    assert all(8 * cpus * (len(part.threads) or threads) + 144 < 2**16 for part in parts)
    taken = sorted(tid for part in parts for tid in part.threads)
    assert taken == (
        [] if threads == 10 else list(range(1, min(threads, 32_000 // cpus // 4 * 4) + 1))
    )


@pytest.mark.parametrize(
    ("cpus", "nap_us", "threads", "flags", "kind"),
    [
        (12, 200, 20, {}, "process"),
        (12, 20, 20, {}, "cpu"),
        (2, 200, 20, {}, "cpu"),
        (12, 200, 700, {}, "cpu"),
        (12, 200, 20, {"scope": "cpu"}, "cpu"),
        (12, 200, 20, {"mode": "wall"}, "cpu"),
    ],
)
def test_only_many_emulated_cpus_are_passed_over_for_threads(
    monkeypatch, cpus, nap_us, threads, flags, kind
):
    monkeypatch.setattr(procfs, "cpu_count", lambda: cpus)
    monkeypatch.setattr(naps, "nap_cost_ns", lambda: 1000 * nap_us)
    in_our_cgroup = [procfs.process(os.getpid())._replace(threads=threads)]
    clock = Event("cpu-clock:ukI", 10**9)
    assert scope.choose_scope(options(**flags), clock, in_our_cgroup, True).kind == kind


def test_a_counter_that_jumped_does_not_change_the_clock_speed(monkeypatch):
    monkeypatch.setattr(cycles, "own_speed", lambda: 10**9)
    meter = cycles.ClockMeter()
    meter._readings = [(gigahertz * 3e8, 3e8) for gigahertz in (0.9, 2.9, 1.1, 1)]
    assert meter.speed() == pytest.approx(10**9)
