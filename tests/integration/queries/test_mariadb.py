"""Statements and locks of a real MariaDB."""

import pytest

from tests.hosts import MARIADB_CLIENT, SYSBENCH, wait_until
from tests.integration.diagnosis import databases
from tests.integration.diagnosis.databases import SECRET, UNINDEXED, WAITING
from tests.integration.main_job.support import Untouched

# Two prepared statements of a few milliseconds, in turn on each connection.
MIX = f"""
function thread_init()
  session = sysbench.sql.driver():connect()
  heavy = session:prepare("SELECT BENCHMARK(20000, MD5('{SECRET}'))")
  light = session:prepare("SELECT BENCHMARK(30000, SHA1('{SECRET}')) /* {SECRET} */")
end
function event() heavy:execute() light:execute() end
"""
HEAVY, LIGHT = "SELECT BENCHMARK(?, MD5(?))", "SELECT BENCHMARK(?, SHA1(?))"


@pytest.fixture(scope="module")
def db01(start_module_host):
    return start_module_host(service="mariadb")


def status(host, name):
    return int(host.run(["mariadb", "-Ne", f"SHOW GLOBAL STATUS LIKE '{name}'"]).stdout.split()[1])


def test_an_idle_server_stays_idle_and_is_left_as_it_was(db01, record):
    untouched, connections = Untouched(db01), status(db01, "Connections")
    run = record(db01, "mysqld", 2, status=None)

    assert run.server["polls"] > 0
    assert run.server["statements"] == []
    assert run.share_under("do_command") == 0
    assert status(db01, "Connections") == connections + 2  # One is that of `status`.
    assert status(db01, "Aborted_clients") == 0
    untouched.check()


def test_never_connects_when_told_not_to(db01, record):
    connections = status(db01, "Connections")
    run = record(db01, "mysqld", 0.5, "--queries", "never", status=None)

    assert "queries" not in run.recording.observed
    assert status(db01, "Connections") == connections + 1


def test_short_prepared_statements_get_the_shares_that_their_stacks_show(db01, record):
    script = db01.put("/usr/local/share/mix.lua", MIX)
    load = SYSBENCH.replace("oltp_read_only", script).partition(" --tables")[0]
    with databases.running(db01, f"{load} --threads=2 --time=0 run"):
        run = record(db01, "mysqld", 6)
    answer = run.report("--by", "query")
    rows = {row["name"]: row for row in answer["groups"]}

    assert sum(row["total"] for row in rows.values()) == answer["total"]
    for statement, function in ((HEAVY, "Item_func_md5::"), (LIGHT, "Item_func_sha::")):
        truth, row = run.share_under(function), rows[statement]
        assert truth > 0.05
        assert abs(row["total"] / answer["total"] - truth) < 2 * row["margin"] / answer["total"]
        assert row["known"] < row["total"] / 2
    assert run.share_under("Item_func_md5::", HEAVY) > 0.5
    assert run.share_under("Item_func_sha::", HEAVY) == 0
    assert run.share_under("Item_func_md5::", LIGHT) == 0
    assert run.report("--query", "md5")["total"] == rows[HEAVY]["known"]


def test_an_unindexed_query_is_named_with_its_scan(db01, record):
    with databases.unindexed_query(db01):
        run = record(db01, "mysqld", 4)

    assert run.conclusions["hot_statement"]["statement"].endswith(f"in a table scan: {UNINDEXED}")
    assert UNINDEXED in run.text("report.txt").partition("By query")[2]


def test_a_row_lock_has_its_table_its_holder_and_its_waits(db01, record):
    with databases.row_lock(db01) as holder:
        stuck = record(db01, "mysqld", 2)
        claim, report = stuck.conclusions["row_lock"], stuck.text("report.txt")
        run = record(db01, "mysqld", 2, "--mode", "wall")
        db01.run(["mariadb", "-e", claim["next_step"].split("`")[1]])
        db01.run(f"{MARIADB_CLIENT} -e 'UPDATE sbtest1 SET k = 0 WHERE id = 1'", timeout=20)

    assert f"on sbtest.sbtest1, behind session {holder}." in claim["statement"]
    assert claim["share"] > 0.8
    assert "no_samples" not in stuck.findings
    assert "row lock on sbtest.sbtest1" in report.partition("Lock waits")[2]
    assert "only_waited" not in run.findings
    assert (WAITING, "row lock") in {(one.query, one.cause) for one in run.profile.labels}
    assert run.report("--query", WAITING)["total"] == pytest.approx(3 * 2e9, rel=0.2)


def test_a_refusal_is_a_note_whose_advice_works(db01, record):
    accounts = "root@localhost ACCOUNT {0}; ALTER USER mysql@localhost ACCOUNT {0}"
    client = "mariadb --no-defaults --user=sbtest sbtest"
    lock = f"{client} -e 'ALTER USER {accounts}'"
    grant = f"CREATE USER watcher@localhost IDENTIFIED BY '{SECRET}';"
    db01.run(["mariadb", "-e", grant])
    db01.run(lock.format("LOCK"))
    try:
        with databases.unindexed_query(db01, client=client):
            # It may log in, but would see no session other than its own.
            db01.put("/root/.my.cnf", f"[client]\nuser=watcher\npassword={SECRET}\n[mysql]\ntable")
            refused = record(db01, "mysqld", 1).findings["queries_unavailable"]
            db01.run(lock.format("UNLOCK"))
            db01.run("mariadb --no-defaults -e 'GRANT PROCESS ON *.* TO watcher@localhost'")
            db01.run(lock.format("LOCK"))
            run = record(db01, "mysqld", 2)
    finally:
        db01.run(lock.format("UNLOCK") + "; rm /root/.my.cnf")

    assert refused["grade"] == "good"
    assert "PROCESS" in refused["message"]
    assert "/root/.my.cnf" in refused["fix"]
    assert UNINDEXED in [one["text"] for one in run.server["statements"]]


def test_a_full_server_gets_its_last_connection_back(db01, record):
    db01.run(["mariadb", "-e", "CREATE USER app@localhost; SET GLOBAL max_connections = 10"])
    try:
        # Our own look at the status takes a connection too, so one of these may be turned away.
        client = "sleep infinity | until mariadb --user=app; do sleep 0.1; done"
        with databases.running(db01, *[client] * 10):
            wait_until(lambda: status(db01, "Threads_connected") == 11, "the server to fill")
            run = record(db01, "mysqld", 3, status=None)
            with databases.holding(db01, "SELECT 1;", "mariadb -Nn"):
                shut_out = record(db01, "mysqld", 1, status=None).findings["queries_unavailable"]
    finally:
        restore = ["mariadb", "-e", "SET GLOBAL max_connections = DEFAULT"]
        wait_until(lambda: not db01.run(restore, check=False).returncode, "a free connection")

    assert 0 < run.server["polled_ns"] < 2.5e9
    assert "max_connections" in run.findings["queries_interrupted"]["message"]
    assert "Too many connections" in shut_out["message"]
    assert "PROCESS" not in shut_out["fix"]


@pytest.mark.slow
def test_slow_answers_are_told_until_a_longer_run_has_enough(db01, record):
    client = db01.run("realpath $(command -v mariadb)").stdout.strip()
    late = (
        'while read -r line; do case $line in profremote-end) sleep 0.2;; esac; echo "$line"; done'
    )
    db01.run(["mv", client, f"{client}.real"])
    try:
        db01.put(client, f'#!/bin/bash\n{client}.real "$@" 2>&1 | {late}\n', mode=0o755)
        brief, long = (record(db01, "mysqld", seconds, status=None) for seconds in (14, 45))
    finally:
        db01.run(["mv", f"{client}.real", client])

    assert "longer --duration" in brief.findings["queries_slow"]["fix"]
    assert "queries_slow" not in long.findings
    assert long.server["polls"] < 45


def test_a_stopped_server_is_not_called_idle(db01, record):
    db01.run("kill -STOP $(pidof mariadbd)")
    try:
        run = record(db01, "mysqld", 6, status=None)
    finally:
        db01.run("kill -CONT $(pidof mariadbd)")

    assert list(run.conclusions) == ["stopped"]
    assert "takes connections" in run.findings["queries_unavailable"]["fix"]
