"""What a database's sessions say: one statement, a lock, or the commits."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from profremote.profile.diagnosis.activities import activity_of
from profremote.profile.diagnosis.evidence import Claim, Shares
from profremote.profile.model import CPU_TIME, Profile
from profremote.profile.observed.queries import PAUSE, Blocker, Lock, Server, Statement
from profremote.profile.statements import servers_of
from profremote.profile.waits import COMMIT, LOG_FLUSH, ROW_LOCK
from profremote.text import plural

_FEWEST_SIGHTINGS = 5
_LEAST_LOAD = 0.1
"""Of one CPU or one session. Below it, nothing limits the server."""
_HOT, _SURELY_HOT = 0.5, 0.3
_QUICK_NS = 1_000_000
_SHOWN_LENGTH = 160
_PLANNED = re.compile(
    r"[( ]*(?:SELECT|WITH|INSERT|REPLACE|UPDATE|DELETE|MERGE|EXECUTE|TABLE)\b", re.IGNORECASE
)


def query_claims(profile: Profile, shares: Shares) -> Iterator[Claim]:
    cpu_ns = _cpu_total(profile)
    elapsed_ns = sum(one.elapsed_ns for one in profile.recordings[0].rounds)
    for _, server in servers_of(profile):
        asleep_ns = sum(one["asleep_ns"] for one in server["statements"])
        paused_ns = sum(one["waits"].get(PAUSE, 0) for one in server["statements"])
        # The polls miss the work between statements, and that of background threads.
        polled_cpu_ns = round(cpu_ns * min(server["polled_ns"] / (elapsed_ns or 1), 1))
        work_ns = max(server["active_ns"], asleep_ns + polled_cpu_ns) - paused_ns
        if work_ns <= 0:
            continue
        yield from _hot_statement(profile, server, shares, cpu_ns) or _slow_statement(
            server, work_ns
        )
        yield from _locks(server, work_ns)
        yield from _slow_commit(server, work_ns)


def _cpu_total(profile: Profile) -> int:
    if CPU_TIME in profile.metrics:
        return sum(profile.samples.weights[profile.metrics.index(CPU_TIME)])
    return sum((one.user_ns or 0) + (one.system_ns or 0) for one in profile.recordings[0].rounds)


def _matters(server: Server, time_ns: float, sightings: float) -> bool:
    return sightings >= _FEWEST_SIGHTINGS and time_ns >= _LEAST_LOAD * server["polled_ns"]


def _hot_statement(profile: Profile, server: Server, shares: Shares, cpu_ns: int) -> list[Claim]:
    index = profile.metrics.index(CPU_TIME) if CPU_TIME in profile.metrics else 0
    metric, whole = profile.metrics[index], sum(profile.samples.weights[index])
    if not (server["statements"] and whole and (metric == CPU_TIME or metric.name == "cycles")):
        return []
    top = max(server["statements"], key=lambda one: one["estimates"][metric.name]["total"])
    estimate = top["estimates"][metric.name]
    share, margin = estimate["total"] / whole, estimate["margin"] / whole
    if share < _HOT or share - margin < _SURELY_HOT:
        return []
    activity, sign = activity_of(profile, index, top, share)
    # A server that only looks rows up by their key has to spend its time on that.
    if not _matters(server, share * cpu_ns, top["sightings"]) or (
        top["mean_age_ns"] < _QUICK_NS and not activity
    ):
        return []
    where = f", in {activity.words}" if activity else ""
    advice = f": {activity.advice}" if activity else ""
    return [
        Claim(
            "hot_statement",
            share * (shares.running + shares.runnable),
            f"One statement takes {share:.0%} of the CPU{where}: {_shown(top['text'])}",
            f"{_seen(top, server)}; the margin is {100 * margin:.0f} points.{sign}",
            f"Run EXPLAIN on it{advice}. " * _has_a_plan(top) + _how_to_see(top, server),
            ("hot_code", "busy_cpus"),
        )
    ]


def _slow_statement(server: Server, work_ns: int) -> Iterator[Claim]:
    """One that mostly waits, and not for a lock or a commit."""
    for one in server["statements"]:
        told_ns = sum(one["waits"].values())
        own_ns, asleep_ns = one["active_ns"] - told_ns, one["asleep_ns"] - told_ns
        if (
            own_ns >= _HOT * work_ns
            and asleep_ns >= _HOT * own_ns
            and one["mean_age_ns"] >= 10 * _QUICK_NS
            and _matters(server, own_ns, one["sightings"])
        ):
            state = max(one["states"], key=one["states"].__getitem__, default="")
            yield Claim(
                "hot_statement",
                own_ns / work_ns,
                f"One statement takes {own_ns / work_ns:.0%} of the time, most of it waiting: "
                + _shown(one["text"]),
                _seen(one, server) + (f", most often in the state '{state}'." if state else "."),
                "Run EXPLAIN on it. " * _has_a_plan(one)
                + "A run in wall mode shows what it waits for.",
                explains=("disk_waits", "lock_waits"),
                precedes=("busy_disk",),
            )


def _locks(server: Server, work_ns: int) -> Iterator[Claim]:
    for cause in dict.fromkeys(lock["cause"] for lock in server["locks"]):
        locks = [lock for lock in server["locks"] if lock["cause"] == cause]
        waited_ns = sum(lock["waited_ns"] for lock in locks)
        if not _matters(server, waited_ns, sum(lock["sightings"] for lock in locks)):
            continue
        worst, share = locks[0], waited_ns / work_ns
        most = "" if len(locks) == 1 else ", most"
        table = f"{most} on {worst['table']}" if worst["table"] else ""
        holder = _lone_blocker(worst)
        yield Claim(
            "row_lock" if cause == ROW_LOCK else "table_lock",
            share,
            f"Sessions wait for a {cause} {share:.0%} of the time{table}"
            + (f", behind session {holder['session']}." if holder else "."),
            f"Up to {plural(worst['most_sessions'], 'session')} waited at once, most in "
            f"{_shown(worst['statement'])}. {_blockers(worst)}",
            _lock_advice(server, worst, holder),
            ("lock_waits",),
        )


def _lone_blocker(lock: Lock) -> Blocker | None:
    worst = lock["blockers"][:1]
    return worst[0] if worst and 2 * worst[0]["waited_ns"] > lock["waited_ns"] else None


def describe_blocker(blocker: Blocker, statement: str) -> str:
    """`statement` is its own, as it is to be shown."""
    doing = "idle" if blocker["idle"] else "active"
    last = f"last seen running {statement}" if statement else "its last statement is not known"
    return f"session {blocker['session']} ({doing}; {last})"


def _blockers(lock: Lock) -> str:
    if not lock["blockers"]:
        return "Who held the lock was not seen."
    first = lock["blockers"][0]
    turns = "" if _lone_blocker(lock) else "several in turn, such as "
    return f"It was held by {turns}{describe_blocker(first, _shown(first['statement']))}."


def _lock_advice(server: Server, lock: Lock, holder: Blocker | None) -> str:
    if holder:
        session = holder["session"]
        postgres = server["product"] == "PostgreSQL"
        kill = f"SELECT pg_terminate_backend({session})" if postgres else f"KILL {session}"
        return (
            f"Have the program behind session {session} commit or unlock sooner. If it is stuck, "
            f"`{kill}` ends it and rolls its transaction back."
        )
    if lock["cause"] == ROW_LOCK:
        return "Commit sooner after taking the row, or spread the writes over more rows."
    return "Look for LOCK TABLES, a schema change, a backup or a long transaction on that table."


def _slow_commit(server: Server, work_ns: int) -> Iterator[Claim]:
    waits = [
        (one, time_ns)
        for one in server["statements"]
        if (time_ns := one["waits"].get(COMMIT, 0) + one["waits"].get(LOG_FLUSH, 0))
    ]
    waited_ns = sum(time_ns for _, time_ns in waits)
    sightings = sum(one["sightings"] * time_ns / one["active_ns"] for one, time_ns in waits)
    if not waits or not _matters(server, waited_ns, sightings):
        return
    top = max(waits, key=lambda pair: pair[1])[0]
    if top["mean_age_ns"] < _QUICK_NS:
        return
    state = max(top["states"], key=top["states"].__getitem__, default="")
    if re.search("SyncRep|semi-sync", state):
        advice = "They wait for a synchronous replica: check it, and the network to it."
    else:
        advice = (
            "Check how long the disk under the log takes to sync, and what else writes to it. "
            "More rows in each transaction need fewer syncs."
        )
    yield Claim(
        "slow_commit",
        waited_ns / work_ns,
        f"Sessions wait for their commits {waited_ns / work_ns:.0%} of the time.",
        f"On average {waited_ns / server['polled_ns']:.1f} sessions waited, most in "
        f"{_shown(top['text'])}, which had run for {_milliseconds(top)} when seen.",
        advice,
        explains=("disk_waits", "lock_waits"),
        precedes=("busy_disk",),
    )


def _has_a_plan(statement: Statement) -> bool:
    """EXPLAIN refuses the rest, and no index spares the scan of a vacuum or an ALTER TABLE."""
    return bool(_PLANNED.match(statement["text"]))


def _seen(statement: Statement, server: Server) -> str:
    return (
        f"It was seen {plural(statement['sightings'], 'time')} in {plural(server['polls'], 'poll')}"
        f", having run for {_milliseconds(statement)} on average"
    )


def _milliseconds(statement: Statement) -> str:
    return f"{statement['mean_age_ns'] / 1e6:,.1f} ms"


def _how_to_see(statement: Statement, server: Server) -> str:
    """By a part that no other statement has: an ORM's all begin with the same columns."""
    text = statement["text"]
    others = [one["text"].lower() for one in server["statements"] if one["text"] != text]
    parts = (text[at : at + 60].strip() for at in range(0, len(text), 20))
    own = (part for part in parts if not any(part.lower() in other for other in others))
    chosen = shlex.quote(next((part for part in own if not part.startswith("-")), text))
    return f"`profremote report PATH --query {chosen}` has its profile."


def _shown(text: str) -> str:
    """The end of a statement has its tables and conditions, so the middle gives way."""
    half = _SHOWN_LENGTH // 2
    return text if len(text) <= _SHOWN_LENGTH else f"{text[:half]} ... {text[-half:]}"
