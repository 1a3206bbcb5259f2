"""What the verdict says of waits that have no stack of their own."""

import random
import re
from types import SimpleNamespace

import pytest

from profremote.contract.options import Options
from profremote.profile.model import CPU_TIME, Frame, Labels, Module, Profile, Recording
from profremote.recorder.checks import waiting
from profremote.recorder.checks.margin import check_margin
from profremote.recorder.profilers.base import Window
from profremote.recorder.profilers.perf.notes import WaitNotes
from profremote.recorder.profilers.perf.waits.rows import add_waits
from profremote.recorder.profilers.perf.waits.switches import OUT
from profremote.recorder.profilers.perf.waits.weights import Waits

MS, SECOND = 10**6, 10**9
PID = 7
WINDOW = Window(SECOND, 11 * SECOND)


def recorded(true, older=()):
    """Each wait has its thread, start, length, and its function if its stack was taken."""
    profile = Profile()
    profile.add_metric(CPU_TIME)
    profile.recordings = [Recording()]
    module = profile.modules.intern(Module("/bin/server"))
    seen = {(tid, start): function for tid, start, _, function in true if function}
    for (tid, start), function in seen.items():
        stack = profile.stacks.intern((profile.frames.intern(Frame(function, module)),))
        labels = profile.labels.intern(Labels(pid=PID, tid=tid))
        profile.add_sample(stack, labels, [1], start - WINDOW.start_ns)
    switches = [(start, tid, PID, OUT) for tid, start, _, _ in true]
    switches += [(start + length, tid, PID, 0) for tid, start, length, _ in true]
    waits = Waits(WINDOW, seen)
    waits.read([sorted(switches)], 0, [])
    waits.settle({})
    notes = WaitNotes("", 0, [(PID, tid, False) for tid in older])
    source = SimpleNamespace(waits=waits, notes=notes, kernel_functions={})
    replay = SimpleNamespace(waits=[source], with_running=False, thread_names={}, execed=set())
    add_waits(profile, replay, [WINDOW])
    return profile


def margin_of(profile):
    list(check_margin(SimpleNamespace(profile=profile), None, Options()))
    stated = re.search(r"([\d.]+) points", profile.recordings[0].details.get("Margin", ""))
    return float(stated[1]) if stated else 0


def two_places(seed, one_in):
    chance = random.Random(seed)
    places = chance.choices(["first", "second"], k=1600)
    true = [
        (PID, SECOND + (1 + 6 * at) * MS, 5 * MS, place * (chance.randrange(one_in) == 0))
        for at, place in enumerate(places)
    ]
    return recorded(true), 100 * places.count("first") / len(places)


def test_the_margin_covers_the_stacks_that_like_waits_share():
    beyond = 0
    for seed in range(20):
        profile, true = two_places(seed, one_in=16)
        first = sum(
            weight
            for stack, weight in zip(profile.samples.stack, profile.samples.weights[0], strict=True)
            if profile.frames[profile.stacks[stack][-1]].function == "first"
        )
        assert margin_of(profile) < 20
        beyond += abs(100 * first / sum(profile.samples.weights[0]) - true) > margin_of(profile)
    assert beyond <= 3
    assert margin_of(two_places(0, one_in=1)[0]) == 0


def flaws_of(profile, **flags):
    options = Options.resolve({"target": "db", "mode": "offcpu", "duration": 5, **flags})
    found = check_margin(SimpleNamespace(profile=profile), None, options)
    return {one.code: one for one in found if one.grade == "degraded"}


def test_a_wide_margin_degrades_the_profile():
    assert not flaws_of(two_places(0, one_in=4)[0])
    profile = two_places(0, one_in=100)[0]
    finding = flaws_of(profile)["wide_margin"]
    assert margin_of(profile) > 20 and f"{margin_of(profile):g} points" in finding.message
    assert finding.fix == "Use a longer --duration."


@pytest.mark.parametrize(("bursts", "queued"), [(10, False), (1600, True)])
def test_a_longer_recording_is_advised_only_where_it_narrows_the_margin(bursts, queued):
    profile = two_places(0, one_in=1)[0]
    profile.timed_waits = {
        key: one._replace(burst=1 + at % bursts, unsure_ns=5 * MS, queued=queued)
        for at, (key, one) in enumerate(profile.timed_waits.items())
    }
    fix = flaws_of(profile)["wide_margin"].fix
    assert "--scope process" in fix and ("--duration" in fix) != queued


def test_the_waits_of_short_lived_threads_are_not_called_idle_for_want_of_a_stack():
    pool = 50
    true = [(100 + at, SECOND + (1 + 10 * at) * MS, 20 * MS, "") for at in range(500)]
    true += [(PID, 2 * SECOND, SECOND, "serve"), (pool, 2 * SECOND, 3 * SECOND, "")]
    profile = recorded(true, older=[pool])

    assert {one.tid for one in profile.labels if one.idle} == {pool}
    [finding] = waiting.judge(profile)
    assert finding.code == "waits_not_sampled" and "91%" in finding.message
