"""`--mode offcpu` and `--mode wall`."""

import json

import pytest

from tests.hosts import MARIADB_CLIENT, PLAIN_USER, wait_until
from tests.programs import build_waiter
from tests.unit.support import cli

SECOND = 1e9


@pytest.fixture(scope="module")
def waiter(tmp_path_factory):
    return build_waiter(tmp_path_factory.mktemp("waiter"))


@pytest.fixture(scope="module")
def db01(start_module_host, waiter):
    host = start_module_host(service="mariadb")
    host.put("/usr/local/bin/waiter", waiter)
    return host


def report(controller, *words):
    shown = controller.profremote("report", "profiles/latest", "--format", "json", *words)
    answer = json.loads(shown.stdout)
    return answer, {row["name"]: row for row in answer["functions"]}


def own_account(done):
    """By step: how long it took, ran, and stood in the run queue. Load moves all but the second."""
    lines = map(str.split, done.text("workload.log").splitlines())
    return {name: list(map(int, figures)) for name, *figures in lines}


@pytest.mark.parametrize("release", [11, 13])
def test_computing_sleeping_and_a_mutex_each_come_out_under_their_function(
    release, start_host, run_on, controller, waiter
):
    host = start_host(release=release)
    host.put("/usr/local/bin/waiter", waiter)
    # A timer on the thread itself counts its time. One on a crowded CPU hits it only by chance.
    words = ("--mode", "wall", "--scope", "process", "--native-report", "--keep-raw")
    done = run_on(host, "--launch", "waiter phases", *words)

    answer, functions = report(controller)
    compute = functions["compute"]
    true = own_account(done)
    took, ran, queued = true["compute"]
    # A timer may go on while the CPU is stolen or serves interrupts, and the thread's clock not.
    assert 0.9 * ran < compute["user_total"] + compute["system_total"] < 1.1 * (took - queued)
    for name in ("nap", "contend"):
        assert functions[name]["waiting_total"] == pytest.approx(true[name][0], rel=0.1)
    assert functions.get("pool_thread", {"total": 0})["total"] < 0.1 * SECOND  # Preempted, at most.
    assert "pool_thread" in report(controller, "--idle")[1]
    for state, function in (("sleep", "nap"), ("lock", "contend")):
        chosen = report(controller, "--state", state)[1]
        assert chosen[function]["total"] == pytest.approx(functions[function]["total"], rel=0.1)
    assert answer["verdict"]["grade"] == "good"
    assert "context-switches" in done.text("perf-report.txt")
    refused = cli("report", done.folder / "db01/perf.data.gz", status=2).errors
    assert "--mode wall" in refused and "profile.json.gz beside it" in refused


@pytest.mark.parametrize(
    ("call_graph", "waiting_in"),
    [("dwarf", {"contend", "main"}), ("fp", {"main"})],  # glibc keeps no frame pointer.
)
def test_a_wait_that_spans_the_whole_recording_has_its_stack(
    call_graph, waiting_in, run, start, controller
):
    start("waiter stuck")
    rounds = ("--duration", "1s", "--repeat", "2")
    done = run("--target", "waiter", *rounds, "--mode", "offcpu", "--call-graph", call_graph)

    answer, functions = report(controller)
    assert [metric["name"] for metric in answer["metrics"]] == ["offcpu"]
    for name in waiting_in:
        assert functions[name]["total"] == pytest.approx(done.summary["elapsed_ns"], rel=0.1)


def test_a_flood_of_switches_takes_few_stacks_and_loses_no_time(run, controller):
    launch = ("--launch", "waiter clocked 4", "-u", "root")
    done = run(*launch, "--mode", "offcpu", "--scope", "process")

    _, functions = report(controller)
    elapsed = done.summary["elapsed_ns"]
    true = own_account(done)
    assert functions["nap"]["total"] == pytest.approx(true["nap"][0], rel=0.1)
    both_threads = functions["main"]["total"] + functions["answer"]["total"]
    assert both_threads == pytest.approx(2 * elapsed - true["on_cpu"][0], rel=0.2)
    [switches] = true["round_trips"]
    assert done.summary["samples"] < min(switches / 2, 4000 + 800 * elapsed / SECOND)
    # Each waits near the root of its stack for the other's next byte, as a server does for work.
    assert not [one for one in done.summary["conclusions"] if one["code"].endswith("_waits")]
    for start in (0.5, 1.0, 3.5):
        window = ("--from", f"{start}s", "--to", f"{start + 0.1}s", "--idle")
        threads = report(controller, *window)[0]["threads"]
        assert 0.09 * SECOND < max(one["waiting"] for one in threads) <= 0.1 * SECOND + 1
    if switches > 20_000 * elapsed / SECOND:
        assert "frequent_switches" in done.findings


def test_a_session_behind_a_row_lock_shows_that_wait_first(db01, run, start, controller):
    update = "update sbtest1 set k = k + 1 where id = 1"
    start([*MARIADB_CLIENT.split(), "-e", f"begin; {update}; select sleep(600)"])
    start(["sh", "-c", f"sleep 600 | {MARIADB_CLIENT}"])  # A connection with nothing to ask.
    wait_until(
        lambda: "User sleep" in db01.run(f"{MARIADB_CLIENT} -e 'show processlist'").stdout,
        "the lock to be held",
    )
    blocked = f"{MARIADB_CLIENT} -e 'set innodb_lock_wait_timeout = 2; {update}' || true"
    ask = [*MARIADB_CLIENT.split(), "-Ne", "show global status like 'Innodb_row_lock_time'"]
    before_ms = int(db01.run(ask).stdout.split()[-1])
    done = run("--target", "mysqld", "--workload-cmd", blocked, "--mode", "wall")
    waited = (int(db01.run(ask).stdout.split()[-1]) - before_ms) * SECOND / 1000

    answer, _ = report(controller, "--focus", "mysql_update")
    [thread] = answer["threads"]
    assert thread["top_wait"]["state"] == "lock"
    assert thread["top_wait"]["total"] == pytest.approx(waited, rel=0.1)
    answer, _ = report(controller)
    states = {state["name"]: state["total"] for state in answer["states"]}
    assert states["lock"] == pytest.approx(waited, rel=0.25)
    assert states.get("network", 0) < SECOND
    assert "idle" in done.text("report.txt")

    top = next(row for row in done.summary["waits"] if row["state"] != "sleep")  # The holder's.
    assert (top["state"], top["cause"]) == ("lock", "row lock")
    assert top["total_ns"] == pytest.approx(waited, rel=0.1)
    assert top["mean_ns"] <= top["p99_ns"] <= top["max_ns"] <= top["total_ns"]
    assert done.stdout.index("row lock (lock)") < done.stdout.index("excl.   incl.")
    assert done.summary["threads"]["lock_ns"] == pytest.approx(states["lock"], rel=0.1)
    assert done.summary["samples"] == answer["samples"]
    assert done.summary["verdict"]["grade"] == "good"


def test_a_default_run_tells_a_queue_on_a_row_from_an_idle_server(start_host, run_on):
    host = start_host(service="postgresql")
    for mode in ("cpu", "wall"):
        done = run_on(host, "--target", "postgres", "--duration", "1s", "--mode", mode, status=None)
        times = done.summary["threads"]
        assert times["lock_ns"] + times["disk_ns"] + times["other_ns"] < 0.2 * SECOND
        assert times["idle_ns"] > 4 * SECOND

    psql, update = "psql -U postgres", "update pgbench_branches set bbalance = 1"
    host.start(["sh", "-c", f"(echo 'begin; {update};'; sleep 600) | {psql}"])

    def sessions(condition):
        ask = f"select count(*) from pg_stat_activity where {condition}"
        return int(host.run([*psql.split(), "-Atc", ask]).stdout)

    wait_until(lambda: sessions("backend_xid is not null"), "the lock")
    for _ in range(3):
        host.start([*psql.split(), "-c", update])
    wait_until(lambda: sessions("wait_event_type = 'Lock'") == 3, "the queue")
    done = run_on(host, "--target", "postgres", "--duration", "2s", status=None)
    all_three = 3 * done.summary["elapsed_ns"]
    assert done.summary["threads"]["lock_ns"] == pytest.approx(all_three, rel=0.2)
    assert "row lock" in done.summary["conclusions"][0]["statement"]
    assert any("--mode wall" in one["fix"] for one in done.findings.values())
    assert "--frequency" not in done.stdout

    done = run_on(host, "--target", "postgres", "--duration", "1s", "--mode", "wall")
    top = done.summary["waits"][0]
    assert (top["cause"], top["count"]) == ("row lock", 3)
    assert top["max_ns"] == pytest.approx(done.summary["elapsed_ns"], rel=0.2)
    assert "mostly_waiting" not in done.findings


def test_without_root_the_kernel_s_refusal_is_explained(db01, run):
    if int(db01.read("/proc/sys/kernel/perf_event_paranoid")) < 2:
        pytest.skip("this kernel lets anyone see switches")
    words = ("--launch", "waiter phases", "--mode", "wall", "--no-become", "-u", PLAIN_USER)
    done = run(*words, status=1)
    assert "sudo" in done.stderr
    assert "--mode" in done.stderr
