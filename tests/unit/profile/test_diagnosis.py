"""The rules, on figures that cannot be staged on a shared machine."""

import pytest

from profremote.profile import store
from profremote.profile.diagnosis.evidence import Claim
from profremote.profile.diagnosis.hot_paths import hot_paths
from profremote.profile.diagnosis.ranking import conclude, in_order
from profremote.profile.model import CPU_TIME, Frame, Labels, Module, Profile, Recording, Round
from profremote.report.text import render_text

SPREAD = {f"main;serve;step{number}": 10 for number in range(20)}
CALM = {"cpu.user": 20, "cpu.system": 5, "target.cpus": 1, "disk.sda.busy": 3}


def server(stacks=SPREAD, figures=None, waits=None, others=(), seconds=10, **limits):
    """Of 8 CPUs. A function called `?` has no name."""
    profile = Profile(recordings=[Recording(rounds=[Round(0, 10**10, 10**10, 0)])])
    profile.add_metric(CPU_TIME)
    module = profile.modules.intern(Module("/usr/sbin/shop"))
    for stack, count in stacks.items():
        frames = (profile.frames.intern(Frame(one.strip("?"), module)) for one in stack.split(";"))
        labels = profile.labels.intern(Labels())
        profile.add_sample(profile.stacks.intern(tuple(frames)), labels, [count], None, count)
    observed = profile.recordings[0].observed
    observed["machine"] = {
        "whole_host": False,
        "cpus": 8,
        "memory_bytes": 100,
        "facts": {},
        "seconds": seconds,
        "spans": [[0, seconds]],
        "series": {
            key: {"caption": key, "unit": "", "mean": mean, "values": [mean]}
            for key, mean in (CALM | (figures or {})).items()
        },
        "limits": {"cpu_quota": 0, "allowed_cpus": 0, "memory_bytes": 0} | limits,
        "target_memory": [1, 1],
        "others": [
            {"name": "", "whose": "", "cpus": 0, "bytes_per_second": 0} | one for one in others
        ],
    }
    kinds = ("running", "runnable", "disk", "lock", "other", "idle")
    times = {"running": 1} | (waits or {})
    observed["threads"] = {f"{kind}_ns": int(times.get(kind, 0) * 10**10) for kind in kinds}
    return profile


FULL = {"cpu.user": 95}
CASES = {
    "calm": (server(), "nothing_stands_out"),
    "a busy disk that the target never waits for": (
        server(figures={"disk.sda.busy": 99}),
        "nothing_stands_out",
    ),
    "full CPUs that the target never waits for": (server(figures=FULL), "nothing_stands_out"),
    "housekeeping on a crowded machine": (
        server(figures=FULL, waits={"running": 0.001, "runnable": 0.01}),
        "nothing_stands_out",
    ),
    "unnamed code is not one function": (server({"main;?": 100}), "nothing_stands_out"),
    "a hot function": (server(SPREAD | {"main;spin": 300}), "hot_code"),
    "steal": (server(figures={"cpu.steal": 30}), "cpu_steal"),
    "its own load": (
        server(figures=FULL | {"target.cpus": 7.5}, waits={"runnable": 2}),
        "busy_cpus",
    ),
    "pinned": (server(waits={"runnable": 3}, allowed_cpus=1), "cpu_affinity"),
    "swapping": (
        server(figures={"pressure.memory": 40, "disk.sda.busy": 95}, waits={"disk": 3}),
        "memory_short",
    ),
    "pressure with plenty free": (
        server(
            figures={"pressure.memory": 40, "memory.available": 80, "disk.sda.busy": 95},
            waits={"disk": 3},
        ),
        "busy_disk",
    ),
    "a lossy network": (server(figures={"network.loss": 6, "network.resent": 90}), "network_loss"),
    "a few lost packets": (
        server(figures={"network.loss": 50, "network.resent": 1}),
        "nothing_stands_out",
    ),
    "a writer on another disk": (
        server(
            figures={"disk.sda.busy": 99, "disk.sda.bytes": 10**8},
            waits={"disk": 3},
            others=[{"name": "rsyslogd", "bytes_per_second": 1000}],
        ),
        "busy_disk",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_first_statement(case):
    profile, code = CASES[case]
    assert conclude(profile)[0]["code"] == code


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ({"disk": 0.98, "commit": 0.9}, ["commit", "disk"]),
        ({"disk": 0.9, "commit": 0.9}, ["commit", "disk"]),
        ({"disk": 0.9, "commit": 0.3}, ["disk", "commit"]),
        ({"disk": 0.5, "unrelated": 0.4}, ["disk", "unrelated"]),
        ({"disk": 0.5, "unrelated": 0.45, "commit": 0.4}, ["commit", "disk", "unrelated"]),
        ({"disk": 0.45, "unrelated": 0.5, "commit": 0.4}, ["unrelated", "commit", "disk"]),
        ({"disk": 0.4, "unrelated": 0.45, "commit": 0.5}, ["commit", "unrelated", "disk"]),
    ],
)
def test_a_claim_passes_only_one_that_it_names_and_nearly_equals(shares, expected):
    claims = [
        Claim(code, share, "", "", "", precedes=("disk",) * (code == "commit"))
        for code, share in shares.items()
    ]
    for given in (claims, claims[::-1]):
        assert [claim.code for claim in in_order(given)] == expected


def test_a_saturated_disk_goes_before_a_smaller_claim_that_has_nothing_to_do_with_it():
    waits = {"running": 0.55, "disk": 0.58}
    profile = server({"main;sort": 200}, {"disk.sda.busy": 99}, waits)
    assert [one["code"] for one in conclude(profile)] == ["busy_disk", "hot_code"]


def test_a_small_visible_process_is_not_blamed_for_what_cannot_be_seen():
    crowded = server(figures=FULL, waits={"runnable": 2}, others=[{"name": "cron", "cpus": 0.1}])
    assert "cron" not in str(conclude(crowded))


def test_a_moment_is_too_short_to_say_that_nothing_stands_out():
    assert conclude(server(seconds=0.3)) == []


def test_hot_paths_end_where_the_time_spreads_out():
    sort = {f"main;?;query;sort;compare{number}": 5 for number in range(10)}
    paths = hot_paths(server(sort | {"main;?;query;scan;read": 45, "main;log": 5}))
    assert paths == [
        {"total": 50, "functions": ["main", "query", "sort"]},
        {"total": 45, "functions": ["main", "query", "scan", "read"]},
    ]


def test_it_is_stored_whole_and_a_process_name_stays_text(tmp_path):
    profile = server(
        figures=FULL, waits={"runnable": 2}, others=[{"name": "a\x1b[2J{x}", "cpus": 6}]
    )
    profile.recordings[0].conclusions = conclude(profile)
    store.save(profile, tmp_path / store.FILE_NAME)
    loaded = store.load(tmp_path / store.FILE_NAME)
    assert loaded == profile
    assert "1. The CPUs are saturated; a\\x1b[2J{x} has 75%." in render_text(loaded)


def test_a_stray_sample_is_no_hot_path():
    assert hot_paths(server({"main;housekeeping": 1})) == []


def test_a_run_of_all_processes_is_not_told_to_record_them():
    profile = server(figures=FULL)
    profile.recordings[0].observed["machine"]["whole_host"] = True
    (told,) = conclude(profile)
    assert told["code"] == "cpu_hog"
    assert "all processes" not in told["next_step"]
