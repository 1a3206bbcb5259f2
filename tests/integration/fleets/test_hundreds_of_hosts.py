"""The controller with hundreds of SIMULATED hosts: its terminal, and its limits."""

import contextlib
import fcntl
import json
import os
import re
import struct
import subprocess
import sys
import termios

import pytest

from profremote.fleet.pages.digests import FEWEST_THAT_SEND
from profremote.fleet.pages.fleet_page import write_page
from profremote.fleet.results.run_folder import RunFolder
from tests.hosts import REPOSITORY

ROWS, COLUMNS = 24, 80


@pytest.fixture
def start(tmp_path):
    def start(names, *words, limit="-Sn 256", **arguments):
        run = [sys.executable, "-m", "benchmarks.simulated_hosts", "run", "--target", "mysqld"]
        run += ["--hosts", ",".join(names), "-o", "out", *words]
        environment = {"HOME": str(tmp_path), "PYTHONPATH": str(REPOSITORY), "TERM": "xterm"}
        return subprocess.Popen(
            ["sh", "-c", f'ulimit {limit}; exec "$@"', "sh", *run],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], "SIMULATED_SAMPLES": "150", **environment},
            **arguments,
        )

    return start


@pytest.mark.slow
def test_the_live_view_fits_a_small_terminal(start, tmp_path):
    names = ["odd", *(f"dead{n}" for n in range(30)), *(f"db{n:03}.example" for n in range(269))]
    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
    shown = b""
    with start(names, "--duration", "2s", stdin=terminal, stdout=terminal, stderr=terminal) as run:
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with EIO.
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    assert run.returncode == 3

    live, summary = shown.decode().rsplit("\x1b[?25h", 1)  # The cursor is back.
    frames = [re.sub(r"\x1b\[[?\d;]*\w|\r", "", one).splitlines() for one in live.split("\x1b[2K")]
    lines = [line for frame in frames for line in frame]
    assert max(map(len, frames)) <= 12
    assert max(map(len, lines)) <= COLUMNS
    assert any(re.search(r"recording +\d+/300 +\d of 2 s, [\d,]+ samples", one) for one in lines)
    assert any(re.search(r"failed +30/300 +30 unreachable: dead0, dead1", one) for one in lines)
    assert "270 of 300 hosts profiled" in summary
    assert summary.count("\n") < 50
    first = json.loads((tmp_path / "out/run.json").read_text())["outliers"][0]
    assert (first["host"], first["function"]) == ("odd", "rescan_journal")


@pytest.mark.parametrize(
    ("hosts", "words", "limit", "advice"),
    [
        (10_001, ["--serial", "10"], "-Sn 256", "the limit of 10,000 for one run"),
        (2001, [], "-Sn 256", "Add --serial 2000"),
        (500, [], "-n 500", "Raise it (ulimit -Hn), or add --serial 100"),
        (2, ["--serial", "0"], "-Sn 256", "a number of hosts, or a share such as 25%"),
        (2, ["--serial", "1", "--workload-on", "controller"], "-Sn 256", "runs only once"),
    ],
)
def test_what_cannot_work_is_refused_before_connecting(
    start, tmp_path, hosts, words, limit, advice
):
    names = [f"h{number}" for number in range(hosts)]
    run = start(names, "--workload-cmd", "true", *words, limit=limit, stderr=subprocess.PIPE)
    assert advice in run.communicate(timeout=120)[1].decode()
    assert run.returncode == 2
    assert not (tmp_path / "out").exists()


def test_the_hosts_digests_give_the_page_that_their_stored_profiles_do(start, tmp_path):
    names = ["odd", *(f"db{number}" for number in range(1, FEWEST_THAT_SEND))]
    run = start(names, "--duration", "0.1s", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    errors = run.communicate(timeout=300)[1]
    assert run.returncode == 0, errors
    folder = RunFolder(tmp_path / "out")
    pages = [folder.path / name for name in ("index.html", "flamegraph.html")]
    as_run = [page.read_text() for page in pages]

    outliers = write_page(folder, folder.outcomes())
    assert outliers[0][:2] == ("odd", "rescan_journal")
    assert [page.read_text() for page in pages] == as_run
