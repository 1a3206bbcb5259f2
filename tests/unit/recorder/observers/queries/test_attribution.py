"""Labels, estimates and conclusions, against servers whose every moment is known."""

import pytest

from profremote.profile.diagnosis.evidence import Shares
from profremote.profile.diagnosis.queries import query_claims
from profremote.profile.statements import UNATTRIBUTED, by_statement
from profremote.recorder.observers.queries.databases.dialect import Block, Session
from profremote.recorder.observers.queries.locks import Locks
from profremote.recorder.observers.queries.pace import CPU_SHARE, Pace
from profremote.recorder.observers.queries.roles import role_in
from tests.unit.recorder.observers.queries.simulation import SCAN, Step, shop, simulate
from tests.unit.support import MS, SECOND

MIX = [Step("a", 3, "a"), Step("b", 1, "b"), Step("", 2), Step("c", 6), Step("d", 0.5, "d")]
LONG_AND_SHORT = [Step("long", 300, "long"), *[Step("a", 2, "a"), Step("", 1)] * 100]


def found(profile):
    return {claim.code: claim for claim in query_claims(profile, Shares()) if claim.share >= 0.2}


@pytest.mark.parametrize("steps", [MIX, LONG_AND_SHORT])
def test_labels_are_never_wrong_and_the_margins_hold(steps):
    within, errors = [], []
    for seed in range(12):
        profile, truth = simulate(steps, steps, seed=seed, seconds=15)
        for labels, stack in zip(profile.samples.labels, profile.samples.stack, strict=True):
            function = profile.frames[profile.stacks[stack][-1]].function
            assert profile.labels[labels].query in ("", function)
        parts = {part.name: part for part in by_statement(profile).parts}
        assert sum(part.total for part in parts.values()) == sum(profile.samples.weights[0])
        assert parts.pop(UNATTRIBUTED).total >= 1.5 * SECOND  # The background thread's.
        within += [abs(part.total - truth[name]) <= part.margin for name, part in parts.items()]
        errors.append(parts["a"].total / truth["a"] - 1)

    assert sum(within) >= 0.93 * len(within)
    assert abs(sum(errors) / len(errors)) < 0.1


def test_a_scan_and_a_lock_are_each_told_with_their_share():
    told = found(shop()[0])

    assert told["hot_statement"].statement.endswith(f"in a table scan: {SCAN}")
    assert told["hot_statement"].share == pytest.approx(0.95 / (0.95 + 0.25 + 0.1), abs=0.05)
    assert "on stock" in told["row_lock"].statement
    assert told["row_lock"].share == pytest.approx(1 / 2.3, abs=0.05)


def test_slow_commits_are_told():
    steps = [Step("INSERT", 1, "insert"), Step("COMMIT", 20, cause="commit")]
    told = found(simulate(steps, steps)[0])
    assert told.keys() == {"slow_commit"}
    assert told["slow_commit"].precedes == ("busy_disk",)


def test_a_statement_that_waits_for_reads_is_told():
    assert "waiting" in found(simulate([Step(SCAN, 500)])[0])["hot_statement"].statement


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([Step(name, 2, name) for name in "abcd"], id="a mixed load"),
        pytest.param([Step("a", 0.3, "lookup"), Step("", 0.2)], id="only quick lookups"),
        pytest.param(
            [Step("a", 0.5, "a"), Step("COMMIT", 0.5, cause="commit")], id="quick commits"
        ),
        pytest.param([Step(SCAN, 20, "ha_rnd_next"), Step("", 2000)], id="a scan now and then"),
        pytest.param([Step("a", 20, cause="row lock"), Step("", 2000)], id="a lock now and then"),
        pytest.param([Step("SELECT SLEEP(?)", 2000, cause="pause")], id="asked to sleep"),
    ],
)
def test_a_healthy_server_raises_nothing(steps):
    assert found(simulate(steps, steps, seconds=10)[0]) == {}


def test_a_queue_is_put_down_to_its_head():
    locks, waiters = Locks(), [Session(n, n, SECOND, "UPDATE t", "", asleep=True) for n in (2, 3)]
    behind = [(3, 2, False, "UPDATE t"), (2, 1, True, "DELETE")]
    locks.learn(
        [Block(n, "UPDATE t", "row lock", "db.t", *held) for n, *held in behind], 5 * SECOND
    )
    locks.count([locks.explain(one, 5 * SECOND) for one in waiters], 5 * SECOND, SECOND)
    (lock,) = locks.stored()

    assert (lock["table"], lock["most_sessions"]) == ("db.t", 2)
    assert lock["blockers"] == [
        {"session": 1, "idle": True, "statement": "DELETE", "waited_ns": 2 * SECOND}
    ]


@pytest.mark.parametrize(
    ("cost_ns", "latency_ns", "seconds"), [(50 * MS, MS, 0.05 / CPU_SHARE), (MS, SECOND, 10)]
)
def test_dear_or_slow_polls_become_rare(cost_ns, latency_ns, seconds):
    pace = Pace(1)
    for _ in range(40):
        pace.note(cost_ns, latency_ns)
    assert 0.49 * seconds <= pace.pause_seconds() <= 1.5 * seconds


def test_a_deadlock_is_no_endless_queue():
    locks = Locks()
    locks.learn([Block(n, "x", "row lock", "t", 3 - n, False, "x") for n in (1, 2)], SECOND)
    assert locks.explain(Session(1, 1, SECOND, "x", ""), SECOND).cause == "row lock"


@pytest.mark.parametrize(
    ("title", "role"),
    [
        ("postgres: 15/main: checkpointer \0", "checkpointer"),
        ("postgres: autovacuum worker shop", "autovacuum worker"),
        ("postgres: walsender rep 10.0.0.2(5122) streaming 0/3000148", "walsender"),
        ("postgres: logical replication apply worker for sub", "logical replication apply worker"),
        ("postgres: 15/main: alice shop [local] idle", "client backend"),
        ("postgres: alice shop 10.0.0.2(5122) SELECT", "client backend"),
        ("postgres: pg_cron launcher", "background worker"),
        ("/usr/lib/postgresql/15/bin/postgres\0-D\0/data", ""),
    ],
)
def test_a_role_holds_no_user_or_address(title, role):
    assert role_in(title) == role


@pytest.mark.parametrize(("cpus", "seconds"), [(1, 0.03 / CPU_SHARE), (4, 1.5), (64, 0.7)])
def test_a_large_host_can_spare_more_for_dear_polls(cpus, seconds):
    pace = Pace(1, cpus)
    for _ in range(80):
        pace.note(30 * MS, MS)
    mean = sum(pace.pause_seconds() for _ in range(2000)) / 2000
    assert mean == pytest.approx(seconds, rel=0.05)


@pytest.mark.parametrize(("polls", "seconds"), [(100, 0.125), (200, 0.25), (5000, 0.375)])
def test_a_long_recording_is_polled_less_often(polls, seconds):
    pace = Pace(1)
    for _ in range(polls):
        pace.note(MS, MS)
    mean = sum(pace.pause_seconds() for _ in range(2000)) / 2000
    assert mean == pytest.approx(seconds, rel=0.05)
