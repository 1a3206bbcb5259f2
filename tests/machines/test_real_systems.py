"""What takes a kernel of one's own: a reboot, Docker, cgroup v1, and a CPU limit."""

import json

import pytest

from tests import hosts
from tests.hosts import Layer, wait_until
from tests.hosts.systemd import SYSTEMD
from tests.integration.main_job.support import QUICK, Run
from tests.programs import SPLIT_SHARES, SPLIT_SOURCE, build_for_guest

SERVER = Layer(("docker.io", "cron", *SYSTEMD.packages), SYSTEMD.script)
SHARES = "/usr/local/bin/shares 10000000 20"
# The guest's kernel has no modules for overlays, bridges or packet filters.
DOCKER = {"storage-driver": "vfs", "bridge": "none", "iptables": False, "ip-forward": False}
UNIT = f"""\
[Service]
ExecStart={SHARES}
CPUQuota=20%
[Install]
WantedBy=multi-user.target
"""
LIMIT = 0.2

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module", params=["v1", ""], ids=["systemd-cgroup1", "cron-cgroup2"])
def guest(request, guests_available, tmp_path_factory):
    program = build_for_guest(tmp_path_factory.mktemp("arm"), SPLIT_SOURCE, "-static")
    kind = {"release": 12, "signing": False, "packages": SERVER, "systemd": request.param}
    with hosts.start_guest(cpus=2, **kind) as guest:
        guest.put("/usr/local/bin/shares", program)
        yield guest


def start_docker(guest):
    """containerd goes first, as dockerd waits only 15 s for one that it starts itself."""

    def start(command, ready):
        log = f"/tmp/{command.split()[0]}.log"
        pid = guest.start(command, log=log)
        wait_until(lambda: ready in guest.run(f"sleep 2; cat {log}").stdout, command, 180)
        return pid

    guest.put("/etc/docker/daemon.json", json.dumps(DOCKER))
    return [
        start("containerd", "successfully booted"),
        start("dockerd --containerd /run/containerd/containerd.sock", "API listen on"),
    ]


def assert_split(done):
    shares = done.shares()
    ours = sum(shares[name] for name in SPLIT_SHARES)
    found = {name: 100 * shares[name] / ours for name in SPLIT_SHARES}
    assert found == pytest.approx(SPLIT_SHARES, abs=20)  # The limit leaves few samples.


def test_a_docker_container_with_a_cpu_limit(guest, controller):
    version = guest.run("stat -fc %T /sys/fs/cgroup").stdout.strip()
    assert version == ("tmpfs" if guest.has_systemd else "cgroup2fs")
    daemons = start_docker(guest)
    guest.run("tar -cC /usr/local/bin shares | docker import - shop")
    start = f"docker run -d --name shop --network none --cpus {LIMIT} shop /shares 10000000 20"
    guest.run(start)
    outsider = guest.start(f"nice -n 19 {SHARES}")
    inside = int(guest.run("docker inspect -f {{.State.Pid}} shop").stdout)
    controller.add_ssh_names(guest)
    try:
        words = ("run", "--hosts", "db01", "--container", "shop", "--duration", "15s", *QUICK)
        done = Run(controller, controller.profremote(*words, timeout=500).stdout)
    finally:
        guest.run(f"kill {outsider}; docker rm -f shop; kill {' '.join(map(str, daemons))}")

    print(done.text("report.txt"))
    assert set(done.sampled("pid")) == {inside}
    assert_split(done)
    assert f"limited to {LIMIT} CPUs" in " ".join(done.text("report.txt").split())
    _, length_ns, *_ = done.recording.rounds[0]
    assert done.summary["total"] == pytest.approx(length_ns * LIMIT, rel=0.3)
    assert done.findings.keys().isdisjoint({"missing_cpu_time", "excess_cpu_time"})


def test_a_schedule_goes_on_after_a_reboot(guest, controller):
    if guest.has_systemd:
        guest.put("/etc/systemd/system/shares.service", UNIT)
        guest.run("systemctl enable shares")
    else:
        guest.put("/etc/cron.d/shares", f"@reboot root nice -n 19 {SHARES}\n")
    controller.add_ssh_names(guest)
    when = ("--every", "1m", "--jitter", "0", "--duration", "5s")
    what = ("--hosts", "db01", "--target", "shares", *QUICK)
    controller.profremote("schedule", "add", "steady", *what, *when, timeout=500)
    boot = guest.read("/proc/sys/kernel/random/boot_id")

    guest.reboot()

    # The target starts only with the boot, so any result is from after it.
    assert guest.read("/proc/sys/kernel/random/boot_id") != boot
    results = "find /var/lib/profremote/schedules/steady -name report.txt"
    wait_until(lambda: guest.run(f"sleep 5; {results}").stdout, "a scheduled recording", 300)
    # The next recordings would slow the fetch down.
    guest.run(
        "systemctl stop profremote-steady.timer" if guest.has_systemd else "kill $(pgrep -x cron)"
    )
    guest.run("kill $(pgrep -x shares)")
    controller.profremote("fetch", "--hosts", "db01", timeout=500)
    report = (controller.cwd / "profiles/schedules/steady/db01/latest/report.txt").read_text()
    print(report)
    assert "sixty  [shares]" in report and "one_round  [shares]" in report
