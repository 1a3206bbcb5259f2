"""profile.yml when connections break and when the play dies."""

import json
import os
import signal
import subprocess
import time

import pytest
from ansible.plugins.connection import ssh

from profremote.fleet.plays.recording import _LOGIN
from tests.hosts import REPOSITORY, SUDO_USER, Controller, wait_until
from tests.integration.plays import SECRET, assert_clean, hosts_of, variables

# Unbuffered, since the tests act on what it has just printed.
PLAY = ["env", "PYTHONUNBUFFERED=1", "ansible-playbook", "-i", "inventory"]
PLAY += [REPOSITORY / "playbooks/profile.yml"]
WAITING = "Wait for the end of the recording"


def ours(host):
    return [one for one in host.processes() if one.name in ("profremote", "perf", "sleep")]


@pytest.fixture(scope="module", autouse=True)
def abandoned(start_module_host, start_busy, tmp_path_factory):
    """A host whose play was killed. It takes half a minute to notice, while other tests run."""
    host, controller = start_module_host(), Controller(tmp_path_factory.mktemp("abandoned"))
    start_busy(host)
    controller.write_inventory(host, profremote_target="busy", ansible_pipelining=True)
    with controller.popen([*PLAY, *variables(workload_cmd="sleep 600", poll_seconds=1)]) as play:
        for line in play.stdout:
            if WAITING in line:
                wait_until(lambda: "sleep" in {one.name for one in ours(host)}, "the workload")
                wait_until(lambda: host.run("pgrep -f '[/]wait.py'", check=False).stdout, "a poll")
                time.sleep(2)  # The poll has reached the recorder.
                break
        os.killpg(play.pid, signal.SIGINT)
    assert ours(host)
    return host, controller


def test_a_recording_outlasts_its_connections_and_keeps_a_secret(host, start_busy, controller):
    start_busy(host)
    host.put("/etc/ssh/sshd_config.d/idle.conf", "ChannelTimeout session:*=8s\n")
    host.run("kill -HUP $(cat /run/sshd.pid)")
    # Python notes its arguments, and its input if that is a file.
    spy = host.put(
        "/usr/local/bin/python3",
        '#!/bin/sh\n{ echo "$@"; [ ! -f /dev/stdin ] || cat /dev/stdin; } >> /opt/seen 2>&1\n'
        'exec /usr/bin/python3 "$@"\n',
        mode=0o755,
    )
    host.put("/opt/seen", "", mode=0o666)
    controller.write_inventory(host, profremote_target="busy", ansible_python_interpreter=spy)
    controller.write(
        "options.yml",
        "profremote_workload_env: [TOKEN]\n"
        "profremote_poll_seconds: 2\n"
        "profremote_workload_cmd: !unsafe >-\n"
        "  echo '{{.Names}}'; printf %s \"$TOKEN\" > token; sleep 11; exit 7\n",
    )

    said = ""
    with controller.popen(
        [*PLAY, "-vvv", "-e", "@options.yml"], env={"TOKEN": SECRET}, stderr=subprocess.STDOUT
    ) as play:
        for line in play.stdout:
            said += line
            if line.startswith("TASK") and WAITING in line:
                for process in host.processes():
                    if process.name == "sshd" and process.user == SUDO_USER:
                        host.run(["kill", "-KILL", process.pid], check=False)

    assert play.returncode == 2, said
    assert "workload failed with status 7" in said
    summary = hosts_of(controller)["db01"]["summary"]
    assert summary["workload_status"] == 7
    assert summary["elapsed_ns"] >= 11e9
    folder = controller.cwd / "profiles/latest/db01"
    assert "{{.Names}}" in (folder / "workload.log").read_text()
    assert (folder / "flamegraph.html").exists()

    assert host.read("/home/deploy/token") == SECRET
    seen = host.read("/opt/seen")
    assert "wait.py" in seen
    assert "s3cr3t" not in seen + said
    controller.run(["grep", "-rq", "s3cr3t", controller.cwd, controller.home], status=1)


def test_a_killed_play_leaves_nothing_running_and_its_reports_can_be_fetched(abandoned):
    host, controller = abandoned

    wait_until(lambda: not ours(host), "the recorder to give up", 90)

    controller.profremote("fetch", "--hosts", "db01", "-o", "fetched", status=None)
    [report] = (controller.cwd / "fetched").rglob("report.txt")
    assert "churn" in report.read_text()
    assert_clean(host)


@pytest.mark.slow
def test_a_job_that_is_killed_is_told_of(host, start_busy, controller):
    start_busy(host)
    controller.write_inventory(host, profremote_target="busy", ansible_pipelining=True)
    with controller.popen([*PLAY, *variables(workload_cmd="sleep 600")]) as play:
        next(line for line in play.stdout if WAITING in line)
        jobs = [one for one in ours(host) if one.command.endswith(" profremote")]
        host.run(["kill", "-KILL", *(one.pid for one in jobs)])
        said = play.stdout.read()
    assert "The recorder was killed." in said
    assert not list(host.path("/var/tmp").glob("profremote-play-*"))


def test_a_job_that_is_stopped_by_hand_is_told_of(host, start_busy, controller):
    start_busy(host)
    controller.write_inventory(host, profremote_target="busy", ansible_pipelining=True)
    with controller.popen([*PLAY, *variables(workload_cmd="sleep 600", poll_seconds=1)]) as play:
        next(line for line in play.stdout if WAITING in line)
        host.run("job=$(echo /var/tmp/profremote-play-*); python3 $job/bundle.zip stop $job")
        play.stdout.read()
    assert hosts_of(controller)["db01"]["error"]["code"] == "abandoned"
    assert not ours(host)


@pytest.mark.parametrize("another_python3", [False, True])
def test_a_job_is_compiled_only_for_the_python_that_stops_it_by_hand(abandoned, another_python3):
    host = abandoned[0]
    host.put("/opt/other/python3", "#!/bin/sh\n", mode=0o755)
    path = {"PATH": "/opt/other:" * another_python3 + "/usr/bin:/bin"}
    login = json.loads(host.run(["/usr/bin/python3", "-ISc", _LOGIN], env=path).stdout)
    assert bool(login["magic"]) != another_python3


PIPELESS = """
from ansible.plugins.connection import ssh

DOCUMENTATION = {documentation!r}


class Connection(ssh.Connection):
    has_pipelining = False

    def exec_command(self, cmd, in_data=None, sudoable=True):
        assert not in_data
        return super().exec_command(cmd, sudoable=sudoable)
"""


def test_a_connection_that_cannot_pipe_records_but_takes_no_secret(host, start_busy, controller):
    start_busy(host)
    host.put("/etc/sudoers.d/tty", "Defaults requiretty\n", mode=0o440)
    controller.write("connections/pipeless.py", PIPELESS.format(documentation=ssh.DOCUMENTATION))
    controller.write_inventory(
        host, ansible_connection="pipeless", profremote_target="busy", profremote_duration="1s"
    )
    env = {"ANSIBLE_CONNECTION_PLUGINS": str(controller.cwd / "connections"), "TOKEN": SECRET}

    assert "churn" in controller.playbook("profile", env=env).stdout
    refused = controller.playbook("profile", *variables(workload_env="TOKEN"), env=env, status=2)
    assert "The secrets of profremote_workload_env need pipelining" in refused.stdout
    assert_clean(host)
