import random
import shutil
import subprocess
import tarfile

import pytest

from profremote.recorder.profilers.gprofng.experiment import Experiment
from tests.integration.profilers.support import Result, record, serve
from tests.programs import build, build_split

SHARES = {"till_sixty": 60, "thirty.isra.0": 30, "till_ten": 10}


def test_times_and_stacks_are_true(shop, controller):
    launch = "/opt/plain/plain_till split 6 secret"
    record(controller, shop, "gprofng", "--launch", launch, "--keep-raw")
    result = Result(controller)
    assert result.shares(SHARES) == pytest.approx(SHARES, abs=5)
    assert result.seconds == pytest.approx(6, rel=0.1)
    assert result.grade == "good"
    folded = controller.profremote("export", result.folder, "--format", "folded").stdout
    assert "main;till_split;till_sixty" in folded
    assert "child.c:" in controller.profremote("report", result.folder, "--lines").stdout
    assert "till_sixty" in result.text("gprofng.txt")
    assert "secret" not in result.text("report.txt") + result.text("gprofng.txt")
    with tarfile.open(result.folder / "experiments.data.tar.gz") as archive:
        assert "test.1.er/profile" in archive.getnames()


def test_a_daemons_children_are_followed_while_the_workload_runs(shop, controller):
    words = ["--no-become", *serve(shop, "/opt/plain/supervisor")]
    record(controller, shop, "gprofng", *words, user="plain")
    result = Result(controller)
    assert result.functions["plain_till", "till_sixty"]["total"] > 0
    assert result.functions["plain_stock", "stock_sixty"]["total"] > 0
    assert not [name for _, name in result.functions if "start_up" in name]
    assert "missing_cpu_time" not in result.findings


def test_threads_and_killed_processes_count_but_a_static_child_is_missed_aloud(
    shop, controller, tmp_path
):
    shop.put("/opt/static", build_split(tmp_path))
    launch = "/opt/plain/split 700; /opt/plain/plain_till killed; /opt/static 3000"
    record(controller, shop, "gprofng", "--launch", launch, status=None)
    result = Result(controller)
    assert result.functions["split", "one_round"]["total"] > 0
    assert result.functions["plain_till", "till_sixty"]["total"] > 0
    assert "static" in result.findings["missing_cpu_time"]["fix"]
    assert result.grade != "good"
    done = record(controller, shop, "gprofng", "--launch", "/opt/static 1", status=1)
    assert "linked statically" in done.stderr


def test_a_rate_that_would_not_be_kept_is_refused(shop, controller):
    words = ["--launch", "touch /tmp/ran", "--frequency", "5000"]
    done = record(controller, shop, "gprofng", *words, status=None)
    assert done.returncode in (1, 2)
    assert "cannot honour --frequency" in done.stderr
    assert not shop.path("/tmp/ran").exists()


def test_a_damaged_experiment_gives_what_can_be_read(programs, missing, tmp_path):
    if not shutil.which("gprofng"):
        missing("gprofng is not installed")
    folder = tmp_path / "test.er"
    collect = ["gprofng", "collect", "app", "-p", "100", "-a", "off", "-o", folder]
    subprocess.run([*collect, programs["/opt/plain/plain_till"], "split", ".6"], check=True)
    ticks = list(Experiment(folder).ticks())
    assert len(ticks) >= 4
    whole = {
        name: (folder / name).read_bytes()
        for name in ("profile", "data.frameinfo", "log.xml", "map.xml")
    }
    (folder / "profile").write_bytes(whole["profile"][:130])
    cut = Experiment(folder)
    assert list(cut.ticks()) == ticks[:2]
    assert cut.damaged

    chance = random.Random(1)
    for _ in range(200):
        for name, content in whole.items():
            spoilt = bytearray(content[:3000])
            for _ in range(5):
                spoilt[chance.randrange(len(spoilt.rstrip(b"\0 \n")))] = chance.randrange(256)
            (folder / name).write_bytes(spoilt)
        experiment = Experiment(folder)
        assert len(list(experiment.ticks())) <= len(ticks) + 5
        assert len(experiment.stacks()) <= len(ticks) + 5
        assert all(mapping.size >= 0 for mapping in experiment.mappings())


@pytest.mark.slow
def test_perf_has_the_whole_stacks_that_gprofng_cuts(start_host, controller, tmp_path):
    host = start_host(release=13, packages=["binutils"])
    host.put("/usr/local/bin/stack_shapes", build("stack_shapes", tmp_path / "stack_shapes"))
    words = ("--launch", "for n in 1 2 3; do stack_shapes deep 300 0; done")
    record(controller, host, "gprofng", *words)
    assert "--profiler perf" in Result(controller).findings["truncated_stacks"]["fix"]

    record(controller, host, "perf", *words)
    result = Result(controller)
    assert result.findings.keys().isdisjoint({"truncated_stacks", "cut_stacks"})
    assert result.shares(["main"])["main"] > 80
