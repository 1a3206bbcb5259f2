"""Real Podman, with roots that are built here."""

import json
import shutil
import subprocess

import pytest

from profremote.symbols.elf.file import ElfFile
from tests.hosts import Layer, wait_until
from tests.hosts.images import PERF, image
from tests.hosts.systemd import SYSTEMD, SystemdHost
from tests.hosts.wheels import offer_py_spy
from tests.integration.runtimes.support import (
    FOREVER,
    JAVA,
    PROGRAMS,
    assert_mostly,
    build_c,
    copy_java,
    favour,
    modules_of,
    while_it_uses,
)
from tests.integration.symbols.support import real_debuginfod

PODMAN = Layer(("podman", "runc"))
# A test host has no cgroup controllers, no network of its own, and fewer rights than a machine.
SETTINGS = """
[containers]
pids_limit = 0
netns = "none"
default_capabilities = []
default_sysctls = []
default_ulimits = []
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
"""
SHOP = "/usr/bin/shop"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    build_c(folder / "host", "on_the_host")
    inside = build_c(folder / "full/inside", "in_the_container", "-static")
    subprocess.run(["strip", "-o", folder / "stripped", inside], check=True)
    return folder


@pytest.fixture(scope="module")
def db01(hosts_available, builds):
    with SystemdHost("db01", image(12, [PERF, SYSTEMD, PODMAN])) as host:
        host.put("/etc/containers/containers.conf", SETTINGS)
        storage = 'driver = "vfs"\ngraphroot = "/var/lib/containers"\nrunroot = "/run/containers"\n'
        host.put("/etc/containers/storage.conf", f"[storage]\n{storage}")
        host.put(SHOP, builds / "host")
        host.put(f"/srv/shop{SHOP}", builds / "full/inside")
        host.put(f"/srv/stripped{SHOP}", builds / "stripped")
        host.run("ln -s shop /srv/shop/usr/bin/shopd")
        host.run("tar -C /srv/shop -c . | podman import - localhost/shop")
        yield host


@pytest.fixture
def podman(db01):
    """Starts a container, and gives its id."""

    def start(words):
        container = db01.run(f"podman run --detach --rm {words}").stdout.strip()
        db01.spinners.hold_back(*map(int, db01.run("pgrep -x shop", check=False).stdout.split()))
        return container

    yield start
    db01.spinners.release()
    db01.run("podman rm --all --force --time 0", check=False)


def test_names_come_from_the_container_even_once_it_is_removed(db01, podman, builds, run_on):
    podman(f"--name web localhost/shop {SHOP}")
    podman(f"--name other localhost/shop {SHOP}")
    on_the_host = db01.spin(SHOP)
    pid = int(db01.run("podman inspect --format '{{.State.Pid}}' web").stdout)
    workload = ("--workload-cmd", "sleep 1; sudo podman rm --force --time 0 web")
    run = run_on(db01, "--container", "web", *workload)
    db01.run(["kill", on_the_host])

    assert set(run.sampled("pid")) == {pid}
    assert_mostly(run, "^_start;.*;main;in_the_container$")
    (module,) = modules_of(run, "in_the_container")
    assert (module.path, module.build_id) == (SHOP, ElfFile(builds / "full/inside").build_id)
    assert "in_the_container" in run.text("perf-report.txt")
    assert "binary_replaced" not in run.findings
    assert run.recording.target == "web: shop"


def test_a_python_in_a_container_has_names_and_its_idle_threads_no_time(
    db01, podman, run_on, controller, tmp_path
):
    offer_py_spy(controller, tmp_path / "cache")
    db01.put("/srv/app/service.py", PROGRAMS / "service.py")
    mounts = " ".join(f"-v {folder}:{folder}:ro" for folder in ("/usr", "/lib", "/lib64"))
    podman(f"--name app {mounts} -v /srv/app:/app localhost/shop python3 /app/service.py")
    wait_until(lambda: "warm" in db01.run("podman logs app").stdout, "the service")
    pid = int(db01.run("podman inspect --format '{{.State.Pid}}' app").stdout)
    favour(db01, pid)
    run = run_on(db01, "--container", "app", *while_it_uses(pid, 1.5), "--no-native-report")

    assert_mostly(run, "^<module>;main;serve;(price_order|write_invoice)$", 0.9)
    assert [one.path for one in modules_of(run, "price_order")] == ["/app/service.py"]


def test_what_joins_a_container_and_one_made_anew_under_its_name(db01, podman, run_on):
    podman(f"--name web localhost/shop {SHOP}")
    other = podman(f"--name other localhost/shop {SHOP}")
    busy = "until [ $(cut -d' ' -f14 /proc/$1/stat) -ge $2 ]; do sleep 0.1; done; echo $1"
    newest = "$(pgrep -nx shop)"
    work = (
        f"busy() {{ {busy}; }}; podman exec -d web {SHOP} > /dev/null; "
        f"until [ $(pgrep -cx shop) = 3 ]; do sleep 0.1; done; busy {newest} 20; "
        f"echo > /run/again; cat /run/made; busy {newest} 150"
    )
    # Not in the workload, whose limits the container could not raise.
    again = f"podman rm --force --time 0 web; podman run -d --rm --name web localhost/shop {SHOP}"
    db01.run("mkfifo /run/again /run/made")
    db01.start(["sh", "-c", f"cat /run/again; {again}; echo > /run/made"])
    run = run_on(db01, "--container", "web", "--workload-user", "root", "--workload-cmd", work)
    joined = {int(line) for line in run.text("workload.log").split() if line.isdigit()}
    stranger = int(db01.run(f"podman inspect --format '{{{{.State.Pid}}}}' {other}").stdout)
    assert len(joined) == 2
    assert joined <= run.sampled("pid").keys()
    assert stranger not in run.sampled("pid")


def test_target_finds_a_program_on_the_host_and_in_a_container(db01, podman, run_on, controller):
    container = podman(f"--name web localhost/shop {SHOP}")
    on_the_host = db01.spin(SHOP)
    run = run_on(db01, "--target", "shop", "--duration", "1s", "--no-native-report")
    assert set(list(run.shares())[:2]) == {"on_the_host", "in_the_container"}

    link = f"/var/log/containers/shop-0_sales_app-{container}.log"  # As a kubelet leaves it.
    db01.run(f"mkdir -p /var/log/containers && ln -s ../pods/sales_shop-0_1/app/0.log {link}")
    by_container = [("--container", name) for name in (container[:12], "shop-0/app")]
    for words in (("--target", "shopd"), *by_container):
        run = run_on(db01, *words, "--duration", "0.5s", "--no-native-report")
        assert "on_the_host" not in run.shares()
        assert_mostly(run, "in_the_container$")
    db01.run(["kill", on_the_host])
    db01.run(["rm", link])

    run = run_on(db01, "--container", "webb", status=1)
    said = " ".join((run.stdout + run.stderr).split())
    assert f"No running container is called webb. Nearest: web ({container[:12]})" in said


def test_symbols_come_from_debuginfod_or_the_image_and_never_from_a_host_package(
    db01, podman, builds, run_on, need, tmp_path
):
    need("debuginfod")
    # The host's file of this path belongs to a package.
    db01.put("/srv/stripped/usr/bin/sleep", builds / "stripped")
    podman("--name web --rootfs /srv/stripped /usr/bin/sleep")
    brief = ("--container", "web", "--duration", "0.5s", "--no-native-report")
    packages = db01.read("/var/lib/dpkg/status")
    with real_debuginfod(tmp_path, builds / "full") as url:
        run = run_on(db01, *brief, "--debuginfod-urls", url, "--yes", debuginfo="auto")
    assert_mostly(run, "in_the_container$")
    assert db01.read("/var/lib/dpkg/status") == packages
    assert "coreutils" not in run.stdout + run.stderr + json.dumps(run.manifest)

    db01.run("rm -r /var/cache/profremote")
    run = run_on(db01, *brief)
    assert "in a container" in run.findings["unknown_symbols"]["fix"]

    build_id = ElfFile(builds / "stripped").build_id
    place = f"/srv/stripped/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    db01.put(place, builds / "full/inside")
    assert_mostly(run_on(db01, *brief), "in_the_container$")


def test_a_jvm_in_a_container_is_asked_as_its_user(db01, podman, java_class, run_on):
    root = db01.path("/srv/java")
    copy_java(root / "opt/java")
    (root / "srv").mkdir()
    shutil.copy(java_class, root / "srv")
    db01.run("cd /srv/java; mkdir -m 1777 tmp; ln -s usr/lib usr/lib64 .")
    command = f"/opt/java/bin/{JAVA} -XX:+PreserveFramePointer Shop {FOREVER}"
    podman(f"--name app --user 1234:1234 --volume /usr:/usr:ro --rootfs /srv/java {command}")
    wait_until(lambda: "warm" in db01.run("podman logs app").stdout, "the JVM's warmth")
    run = run_on(db01, "--container", "app", "--duration", "1s", "--no-native-report")

    assert_mostly(run, r";JavaCalls::call_helper;.*;Shop\.priceOrder$")
    assert {path.name for path in (root / "tmp").iterdir() if not path.is_dir()} == {".java_pid1"}
