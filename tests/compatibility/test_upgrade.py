"""Today's command, on hosts and a workstation as release 0.1.0 left them."""

import json

import pytest

from tests.compatibility.pins import (
    ANSWERS,
    CHECKOUT,
    assert_kept,
    assert_same_fields,
    run,
    unpack_workstation,
)
from tests.compatibility.two_hosts import ALARM, QUICK, SCHEDULES


@pytest.fixture(autouse=True)
def release(site):
    unpack_workstation(site.cwd)
    site.unpack_release()


@pytest.fixture
def nothing_to_record(site):
    """The old watchers would keep `busy` at full speed, though their alarm stays off."""
    for host in site.hosts:
        host.run("pkill -STOP -x busy")
    yield
    for host in site.hosts:
        host.run("pkill -CONT -x busy")


def read(path):
    return json.loads(path.read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("2*/*")}


@pytest.mark.usefixtures("nothing_to_record")
def test_old_schedules_are_listed_and_their_runs_join_the_old_history(site):
    listing = site.ask("schedule", "list")
    assert_same_fields("schedule list", listing)
    for host in site.hosts:
        listed = {one["name"]: one for one in listing["hosts"][host.name]["schedules"]}
        for one in listed.values():
            assert bool(one.pop("next")) == (one["name"] != "alarm")
            del one["activity"]
        assert_kept(f"schedules of {host.name}", listed, ANSWERS)
    assert "yearly" in site.profremote("schedule", "list", "--hosts", "all").stdout

    before = {host: contents(site.history(host, "yearly")) for host in site.hosts}
    fetched = site.ask("fetch")
    assert_same_fields("fetch", fetched)
    assert_kept("shifts", fetched["shifts"], ANSWERS)
    for host in site.hosts:
        folder = site.history(host, "yearly")
        assert before[host].items() < contents(folder).items()
        history = read(folder / "history.json")
        assert_same_fields("history.json", history)
        runs = {
            one["run"]: {key: one[key] for key in ("samples", "cpu", "grade", "shares")}
            for one in history["runs"]
        }
        assert (len(runs), history["unreadable"]) == (4, [])
        assert_kept(f"history of {host.name}", runs, ANSWERS)
        assert [(folder / link).resolve().name for link in ("previous", "latest")] == [*runs][2:]
        assert all(name in (folder / "history.html").read_text() for name in runs)
        assert not list(host.path(f"{SCHEDULES}/yearly/results").glob("*/*"))


@pytest.mark.usefixtures("nothing_to_record")
def test_a_result_that_was_left_completes_its_old_run_folder(site):
    folder = site.cwd / "profiles/cut"
    assert not read(folder / "run.json")["complete"]
    site.ask("fetch", "-o", folder, hosts="db01")
    manifest = read(folder / "run.json")
    assert manifest["complete"]
    entry = manifest["hosts"]["db01"]
    assert entry["summary"]["ended_by"] == "controller_lost"
    found = {"status": entry["status"], "files": {path.name for path in folder.glob("db01/*")}}
    assert_kept("the result that was left", found | entry["summary"], ANSWERS)
    report = json.loads(site.profremote("report", folder, "--format", "json").stdout)
    assert report["total"] == entry["summary"]["total"]
    assert not list(site.systemd.path("/var/tmp").glob("profremote-result-*"))


def test_the_old_job_records_until_todays_replaces_it(site, tmp_path):
    for host in site.hosts:
        site.fire(host, "yearly")

    words = ["--target", "busy", "--on-calendar", "*-01-01 03:00", "--jitter", 0, *QUICK]
    words += ["--workload-cmd", "echo today; sleep 0.3", "--keep-for", "36500d"]
    added = site.ask("schedule", "add", "yearly", *words)
    assert_same_fields("schedule add", added)
    bundle = tmp_path / "bundle.zip"
    run(["python", CHECKOUT / "profremote/bundle.py", bundle], cwd=tmp_path)
    for host in site.hosts:
        assert added["hosts"][host.name]["change"] == "replaced"
        assert host.path(f"{SCHEDULES}/yearly/bundle.zip").read_bytes() == bundle.read_bytes()
        site.fire(host, "yearly")

    site.ask("fetch")
    for host in site.hosts:
        runs = sorted(site.history(host, "yearly").glob("2*"))
        logs = sorted((one / "workload.log").read_text() for one in runs)
        assert logs == ["50% $x deploy\n"] * 5 + ["today\n"]
        tops = [read(one / "summary.json")["functions"][0]["name"] for one in runs]
        assert tops.count("churn") == 4
        [today] = (one for one in runs if (one / "workload.log").read_text() == "today\n")
        assert_same_fields("summary.json", read(today / "summary.json"))
        assert len(read(site.history(host, "yearly") / "history.json")["runs"]) == 6
        site.profremote("diff", runs[0], today)


def test_an_old_job_makes_way_for_todays_run(site):
    host = site.systemd
    host.put(ALARM, "1")
    site.await_activity(host, "alarm", "recording")
    site.ask("run", "--target", "busy", "--duration", "0.3s", *QUICK, hosts="db01")
    # It was to record for ten minutes.
    site.await_activity(host, "alarm", "cooling down")
    site.ask("fetch", hosts="db01")
    assert read(site.history(host, "alarm") / "latest/summary.json")["trigger"]


@pytest.mark.usefixtures("nothing_to_record")
def test_removing_old_schedules_keeps_their_runs(site):
    for name in ("alarm", "daily", "yearly"):
        removed = site.ask("schedule", "remove", name)
        assert {one["change"] for one in removed["hosts"].values()} == {"removed"}
    assert_same_fields("schedule remove", removed)
    assert_all_is_fetched_and_gone(site)


@pytest.mark.usefixtures("nothing_to_record")
def test_clean_removes_old_schedules_and_keeps_their_runs(site):
    cleaned = site.ask("clean")
    assert_same_fields("clean", cleaned)
    assert_kept("clean", {name: one["removed"] for name, one in cleaned["hosts"].items()}, ANSWERS)
    assert_all_is_fetched_and_gone(site)


def assert_all_is_fetched_and_gone(site):
    site.ask("fetch")
    for host in site.hosts:
        assert len(list(site.history(host, "yearly").glob("2*/profile.json.gz"))) == 4
    site.assert_clean()
    assert "profremote" not in site.systemd.run("systemctl list-units --all").stdout
