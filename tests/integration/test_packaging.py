"""The main job, outside the checkout, from each way of installing."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.hosts import REPOSITORY, SUDO_USER, client_key
from tests.hosts.images import PATH
from tests.integration.plays import hosts_of, variables

NEWEST_ANSIBLE = REPOSITORY / ".venv/newest-ansible"
OPTIONS = {"profremote_target": "busy", "profremote_duration": "1s", "ansible_pipelining": True}


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip_install(venv, *what):
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile"]
    call(*pip, "--constraint", REPOSITORY / "constraints.txt", *what)


@pytest.fixture(scope="module")
def source(hosts_available, tmp_path_factory):
    """A git repository with the work tree's files, committed or not."""
    folder = tmp_path_factory.mktemp("source")
    names = call(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY
    )
    for name in names.split("\0"):
        if (REPOSITORY / name).is_file() or (REPOSITORY / name).is_symlink():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name, follow_symlinks=False)
    call("git", "init", "--quiet", folder)
    call("git", "add", ".", cwd=folder)
    call(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "-qm.",
        cwd=folder,
    )
    return folder


@pytest.fixture(scope="module")
def only_ansible(hosts_available, tmp_path_factory):
    """A virtual environment with ansible-core and nothing else."""
    venv = tmp_path_factory.mktemp("ansible")
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    pip_install(venv, "ansible-core")
    return venv


@pytest.fixture(scope="module")
def collections(source, only_ansible, tmp_path_factory):
    folder = tmp_path_factory.mktemp("collections")
    galaxy = only_ansible / "bin/ansible-galaxy"
    call(
        galaxy,
        "collection",
        "install",
        "--no-deps",
        "--force",
        "-p",
        folder,
        f"git+file://{source}",
    )
    return folder


@pytest.fixture
def venv(only_ansible, tmp_path):
    return shutil.copytree(only_ansible, tmp_path / "venv", symlinks=True, copy_function=os.link)


@pytest.fixture
def workstation(controller, host, start_busy):
    start_busy(host)
    controller.write_inventory(host, **OPTIONS)
    return controller


def assert_profiled(folder):
    assert "churn" in (folder / "db01/report.txt").read_text()
    assert "</script>" in (folder / "db01/flamegraph.html").read_text()
    assert json.loads((folder / "run.json").read_text())["complete"]


def test_the_wheel_profiles_and_holds_the_collection(source, venv, workstation):
    call(sys.executable, "-m", "build", "--no-isolation", "-o", venv / "dist", source)
    pip_install(venv, *(venv / "dist").glob("*.whl"))
    workstation.env["PATH"] = f"{venv}/bin:{PATH}"

    workstation.profremote("run", "--hosts", "db01")
    assert_profiled(workstation.cwd / "profiles/latest")
    only_the_cache = "db01: Removed /var/cache/profremote.\n"
    assert workstation.profremote("clean", "--hosts", "db01").stdout == only_the_cache
    assert "Nothing to remove" in workstation.profremote("clean", "--hosts", "db01").stdout
    playbook = ["python", "-m", "ansible", "playbook", "profremote.profiling.profile"]
    workstation.run([*playbook, "-i", "inventory", *variables(output="played")])
    assert_profiled(workstation.cwd / "played")

    masking = install_another_collection(workstation)
    cleaned = workstation.profremote("clean", "--hosts", "db01", env=masking).stdout
    # A play leaves bytecode only on a host whose Python is not ours.
    assert cleaned in ("db01: Nothing to remove.\n", only_the_cache)


def install_another_collection(workstation):
    """One of our name, whose plugins cannot work. Returns the environment that prefers it."""
    root = "other/ansible_collections/profremote/profiling"
    workstation.write(f"{root}/meta/runtime.yml", "requires_ansible: '>=2.19'\n")
    for plugin in (REPOSITORY / "plugins/action").glob("*.py"):
        workstation.write(f"{root}/plugins/action/{plugin.name}", "raise SystemExit('other')\n")
    return {"ANSIBLE_COLLECTIONS_PATH": str(workstation.cwd / "other")}


def test_a_checkout_needs_only_ansible_and_uses_its_own_plugins(source, only_ansible, workstation):
    env = install_another_collection(workstation) | {"PATH": f"{only_ansible}/bin:{PATH}"}
    workstation.playbook(source / "playbooks/profile.yml", env=env)
    assert_profiled(workstation.cwd / "profiles/latest")


@pytest.mark.slow
def test_an_installation_from_git_profiles(source, venv, workstation):
    pip_install(venv, f"git+file://{source}")
    workstation.profremote("run", "--hosts", "db01", env={"PATH": f"{venv}/bin:{PATH}"})
    assert_profiled(workstation.cwd / "profiles/latest")


def test_the_collection_awaits_a_trigger_under_ansible_runner(
    collections, only_ansible, workstation
):
    workstation.write("project/site.yml", "- import_playbook: profremote.profiling.profile\n")
    options = {"output": f"{workstation.cwd}/kept", "when": "echo 9", "above": 0, "when_count": 1}
    workstation.write("env/extravars", variables(**options)[1])
    env = {
        "PATH": f"{only_ansible}/bin:{PATH}",
        "ANSIBLE_COLLECTIONS_PATH": str(collections),
        "ANSIBLE_HOST_KEY_CHECKING": "true",
    }
    workstation.run(["python", "-c", "import profremote"], env=env, status=1)
    runner = [sys.executable, "-m", "ansible_runner", "run", workstation.cwd, "-p", "site.yml"]
    workstation.run(runner, env=env)
    assert_profiled(workstation.cwd / "kept")
    assert "above 0" in hosts_of(workstation, "kept")["db01"]["summary"]["trigger"]


@pytest.mark.slow
def test_the_newest_ansible_core_alone_runs_the_collection_without_warnings(
    collections, start_host, start_busy, missing
):
    if not NEWEST_ANSIBLE.exists():
        missing("the newest ansible-core is missing: run `make test-setup`")
    target, station = start_host(), start_host("station", release=13)
    start_busy(target)
    shutil.copytree(NEWEST_ANSIBLE, station.path("/opt/ansible"))
    shutil.copytree(collections, station.path("/usr/share/ansible/collections"))
    station.put("/etc/ssh/ssh_known_hosts", target.known_hosts_line())
    key = station.put("/root/key", client_key())
    settings = {
        **target.variables(SUDO_USER),
        "ansible_ssh_private_key_file": key,
        "ansible_pipelining": True,
        "profremote_target": "busy",
        "profremote_workload_cmd": "echo round >> rounds; sleep 0.5",
        "profremote_repeat": 2,
        "profremote_workload_on": "controller",
        "profremote_debuginfo_packages": ["no-such-package"],
    }
    station.put("/root/hosts.json", json.dumps({"all": {"hosts": {"db01": settings}}}))
    station.put("/usr/lib/python3/dist-packages/ansible.pth", "/opt/ansible\n")

    version = station.run("python3 -m ansible playbook --version").stdout
    assert "core 2.19" not in version
    playbooks = " ".join(
        f"profremote.profiling.{name}" for name in ("provision", "profile", "clean")
    )
    played = station.run(f"cd; python3 -m ansible playbook -i hosts.json {playbooks}", timeout=550)
    assert "WARNING]" not in played.stdout + played.stderr
    assert station.read("/root/rounds") == "round\n" * 2
    assert_profiled(station.path("/root/profiles/latest"))
