"""Against a stand-in that takes what Pyroscope's `POST /ingest` is documented to."""

import base64
import gzip
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from profremote.errors import UsageError
from profremote.exchange.pprof_schema import new_profile_message
from profremote.fleet.schedules.history import SUMMARY, HostHistory, load_summary, save_summary
from profremote.fleet.schedules.push import Pyroscope
from profremote.profile import store
from profremote.profile.model import Frame, Labels, Metric, Table
from tests.unit.fleet.ingest import ingest_server
from tests.unit.fleet.runs import START, write_run

FIXTURES = Path(__file__).parents[2] / "fixtures/formats"


@pytest.fixture
def server():
    with ingest_server() as server:
        yield server


def push(address, parent, host="db01"):
    return Pyroscope(address).push([HostHistory.of(parent, "hourly", host)])


def decoded(body):
    message = new_profile_message()
    message.ParseFromString(gzip.decompress(body))
    return message, [one.decode() for one in message.string_table]


def test_each_run_is_sent_once_as_documented(server, tmp_path, monkeypatch):
    for name, value in (("USER", "7"), ("PASSWORD", "pä:ss"), ("TENANT", "dba")):
        monkeypatch.setenv(f"PROFREMOTE_PUSH_{name}", value)
    write_run(tmp_path, 0, {"sort": 30, "scan": 10}, host="db,{1}")
    write_run(tmp_path, 1, {}, host="db,{1}")
    assert push(f"{server.address}/under/", tmp_path, "db,{1}").count == 1
    assert push(f"{server.address}/under/ingest", tmp_path, "db,{1}").count == 0

    ((path, headers, body),) = server.requests
    assert urlsplit(path).path == "/under/ingest"
    assert dict(parse_qsl(urlsplit(path).query)) == {
        "name": "mysqld{host=db__1_,schedule=hourly}",
        "from": str(START),
        "until": str(START + 30),
        "format": "pprof",
        "spyName": "profremote",
    }
    assert base64.b64decode(headers["Authorization"].split()[1]).decode() == "7:pä:ss"
    assert headers["X-Scope-OrgID"] == "dba"
    message, text = decoded(body)
    kinds = [
        (text[one.type], text[one.unit]) for one in (*message.sample_type, message.period_type)
    ]
    assert kinds == [("samples", "count"), ("cpu", "nanoseconds"), ("cpu", "nanoseconds")]
    assert [list(sample.value) for sample in message.sample] == [[30, 3 * 10**8], [10, 10**8]]
    assert [text[label.key] for label in message.sample[0].label] == ["process"]


@pytest.mark.parametrize(
    ("stored", "service"),
    [
        ({"target": "whatever a later release says", "target_name": "shop"}, "shop"),
        ({"target": "launched shop, sh"}, "shop"),
        ({"target": "db.service: mysqld (2 processes)"}, "db.service"),
    ],
)
def test_the_service_is_the_targets_name_also_in_older_runs(stored, service, server, tmp_path):
    write_run(tmp_path, 0, {"sort": 3})
    (run,) = (path.parent for path in tmp_path.rglob(SUMMARY))
    save_summary(run, load_summary(run) | stored)
    push(server.address, tmp_path)
    assert dict(parse_qsl(urlsplit(server.requests[0].path).query))["name"].startswith(
        service + "{"
    )


def test_an_events_name_cannot_break_the_profile_type(server, tmp_path):
    write_run(tmp_path, 0, {"sort": 3}, metric=Metric("page-faults:u", "count"))
    push(server.address, tmp_path)
    message, text = decoded(server.requests[0].body)
    assert text[message.period_type.type] == "page_faults_u"


def test_what_a_failing_server_missed_is_sent_later_and_what_it_refused_is_not(server, tmp_path):
    for hour in range(3):
        write_run(tmp_path, hour, {"sort": 3})
    for status in (503, 302, 401):
        server.statuses = [status]
        failed = push(server.address, tmp_path)
        assert (failed.count, [error.code for _, error in failed.errors]) == (0, ["push_failed"])
    server.statuses = [422]
    pushed = push(server.address, tmp_path)
    assert pushed.count == 2
    assert "answered 422: no thanks" in pushed.errors[0][1].message
    assert push(server.address, tmp_path).count == 0
    assert len(server.requests) == 6


def write_wide_run(parent, functions, threads=1, name="f"):
    """One sample of 10 ns for each function on each thread, each at an address of its own."""
    path = write_run(parent, 0, {}) / store.FILE_NAME
    profile = store.load(path)
    for tid in range(threads):
        labels = profile.labels.intern(Labels("db01", "mariadbd", 7, f"worker-{tid}", tid))
        for number in range(functions):
            frame = profile.frames.intern(Frame(f"{name}{number}", 0, number * threads + tid))
            profile.add_sample(profile.stacks.intern((frame,)), labels, [10])
    store.save(profile, path)


def time_by_function(server):
    """Of profiles with one set of labels and one millisecond, Pyroscope keeps one."""
    assert len({one.time_nanos // 10**6 for one in server.taken}) == len(server.taken)
    times = Counter()
    for message in server.taken:
        for sample in message.sample:
            line = message.location[sample.location_id[0] - 1].line[0]
            name = message.string_table[message.function[line.function_id - 1].name]
            times[name.decode()] += sample.value[1]
    return times


def test_threads_are_merged_before_they_are_sent(server, tmp_path):
    write_wide_run(tmp_path, 100, threads=200)
    assert push(server.address, tmp_path).count == 1
    assert [len(message.sample) for message in server.taken] == [100]
    assert time_by_function(server) == {f"f{number}": 2000 for number in range(100)}


@pytest.mark.parametrize(
    ("functions", "name"), [(16_001, "f"), (300, "f" * 10_000)], ids=["many", "long"]
)
def test_a_large_run_arrives_whole_and_once_though_the_server_fails_midway(
    server, tmp_path, functions, name
):
    write_wide_run(tmp_path, functions, name=name)
    server.statuses = [200, 503]
    assert push(server.address, tmp_path).count == 0
    server.statuses = [429]
    assert push(server.address, tmp_path).count == 1
    assert time_by_function(server) == {f"{name}{number}": 10 for number in range(functions)}


@pytest.mark.parametrize("meanwhile", ["renamed", "too old"])
def test_a_run_that_cannot_be_completed_is_reported_as_partial(server, tmp_path, meanwhile):
    write_wide_run(tmp_path, 300, name="f" * 10_000)
    server.statuses = [200, 503]
    push(server.address, tmp_path)
    if meanwhile == "renamed":  # As by `symbolize`; one part now holds it all.
        (path,) = tmp_path.glob(f"schedules/*/*/2*/{store.FILE_NAME}")
        profile = store.load(path)
        profile.frames = Table(one._replace(function=one.function[-4:]) for one in profile.frames)
        store.save(profile, path)
    else:
        server.window_from = START + 60
    pushed = push(server.address, tmp_path)
    assert (pushed.count, len(server.taken)) == (0, 1)
    assert "only a part of this run" in pushed.errors[0][1].message


def test_a_refusal_names_its_own_cause_and_the_advice_works(server, tmp_path):
    write_run(tmp_path, 0, {"sort": 3})
    write_run(tmp_path, 1, {"sort": 3, "scan": 1})
    write_run(tmp_path, 2, {"sort": 3})
    server.window_from, server.most_samples = START + 1, 1
    pushed = push(server.address, tmp_path)
    old, large = (error.fix for _, error in pushed.errors)
    assert pushed.count == 1
    assert "reject-older-than" in old
    assert "max-profile-stacktrace-samples" in large
    assert "old" not in large
    server.most_samples = 2
    pushed = push(server.address, tmp_path)
    assert (pushed.count, pushed.errors) == (1, [])


def test_unnamed_code_is_sent_under_the_names_of_the_reports(server, tmp_path):
    write_run(tmp_path, 0, {0x40: 3, "": 1})
    push(server.address, tmp_path)
    assert time_by_function(server) == {"[mariadbd+0x40]": 3 * 10**7, "[mariadbd]": 10**7}


def test_stored_receipts_are_honoured(tmp_path):
    with ingest_server() as server:
        run = write_run(tmp_path, 0, {"sort": 3})
        receipts = (FIXTURES / "pushed-v1.json").read_text()
        (run / "pushed.json").write_text(receipts.replace("http://pyroscope:4040", server.address))
        assert push(server.address, tmp_path).count == 0
    (run / "pushed.json").unlink()
    assert "Connection refused" in push(server.address, tmp_path).errors[0][1].message


@pytest.mark.parametrize(
    "address",
    [
        "",
        "127.0.0.1:9",
        "file:///x",
        "http://",
        "http://127.0.0.1:x",
        "http://u:secret@127.0.0.1:9",
    ],
)
def test_a_bad_address_is_refused_before_anything_is_sent(address):
    with pytest.raises(UsageError) as refusal:
        Pyroscope(address)
    assert "secret" not in refusal.value.message
