"""Workloads as people write them, and each wrong input: one message, and nothing left behind."""

import signal

import pytest

from tests.hosts import PASSWORD_USER, SUDO_USER, free_port, wait_until
from tests.integration.main_job.support import QUICK, Run, Untouched


@pytest.fixture(scope="module")
def service(db01):
    db01.run("sed -i 's/pam_unix.so/& nodelay/' /etc/pam.d/common-auth")
    db01.spin("shares 100000000")
    return ("--target", "shares")


@pytest.fixture
def untouched(db01, service):
    before = Untouched(db01)
    yield
    before.check()


pytestmark = pytest.mark.usefixtures("untouched")


def test_a_script_saved_on_windows_runs_in_rounds_with_its_arguments(controller, service, run):
    script = '#!/bin/sh\necho "round $PROFREMOTE_ROUND as $(id -un): $1|$2"\nsleep 0.4\n'
    controller.write("my bench.sh", script.replace("\n", "\r\n").encode("utf-8-sig"))
    done = run(
        *(*service, "--workload", "my bench.sh", "--repeat", "2"),
        *("--before", "echo before $PROFREMOTE_ROUND", "--", "two words", "$(id)"),
    )
    assert done.text("workload.log").splitlines() == [
        *("before 1", f"round 1 as {SUDO_USER}: two words|$(id)"),
        *("before 2", f"round 2 as {SUDO_USER}: two words|$(id)"),
    ]
    assert set(done.sampled("round")) == {0, 1}
    assert "two words" not in done.text("report.txt")


def test_before_is_not_recorded(run):
    done = run("--all", "--before", "python3 -c 'sum(range(9_000_000))'", "--duration", "500ms")
    assert "python3" not in done.sampled("process")


def test_another_user_gets_the_secret_and_no_file_does(service, run):
    secret = "s3cret with 'quotes'"
    done = run(
        *(*service, "--workload-user", "root", "--workload-env", "DB_PASSWORD"),
        *(
            "--workload-cmd",
            'id -un; echo ${#DB_PASSWORD} "$DB_PASSWORD"; ps -eww -o args; sleep .4',
        ),
        env={"DB_PASSWORD": secret},
    )
    assert done.text("workload.log").startswith(f"root\n{len(secret)} ")
    files = [path.read_bytes() for path in done.folder.rglob("*") if path.is_file()]
    assert b"s3cret" not in b"".join([*files, done.stdout.encode(), done.stderr.encode()])


def test_a_failing_workload_still_gives_its_profile(service, run):
    done = run(*service, "--workload-cmd", "sleep 0.5; echo no such table >&2; exit 5", status=3)
    assert "sixty" in done.text("report.txt")
    assert done.summary["workload_status"] == 5
    assert "status 5" in done.findings["workload_failed"]["message"]
    assert "no such table" in done.stderr


def test_ctrl_c_stops_early_and_still_reports(db01, service, controller):
    controller.add_ssh_names(db01)
    command = ["profremote", "run", "--hosts", "db01", *service, *QUICK]
    with controller.popen([*command, "--workload-cmd", "sleep 0.5; sleep 1000"]) as process:
        try:
            wait_until(
                lambda: any(one.command == "sleep 1000" for one in db01.processes()), "the workload"
            )
            sacrificial = {
                one.name
                for one in db01.processes()
                if db01.run(f"cat /proc/{one.pid}/oom_score_adj", check=False).stdout == "1000\n"
            }
            process.send_signal(signal.SIGINT)
            done = Run(controller, *process.communicate(timeout=120))
        finally:
            process.kill()
    assert process.returncode == 130
    assert {"profremote", "perf", "sleep"} & sacrificial == {"profremote", "perf"}
    assert done.manifest["interrupted"]
    assert "sixty" in done.stdout
    assert "interrupted" in done.findings["ended_early"]["message"]


def test_a_workload_that_never_ends_is_cut_off(service, run):
    done = run(*service, "--workload-cmd", "sleep 1000", "--max-duration", "1s", status=3)
    assert "--max-duration (1 s)" in done.findings["ended_early"]["message"]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("-u guarded --become-password-file wrong", 1, "sudo refused the password"),
        ("--target sharez", 1, "Nearest running names: shares"),
        ("--pid 4000000", 1, "No process has the pid 4000000"),
        ("--workload absent.sh", 2, "Cannot read the workload absent.sh"),
        ("--workload bench.rb", 2, "needs ruby, which this host does not have"),
        ("--workload-cmd true --workload-user nobody2", 2, "no user nobody2"),
        ("--workload-cmd true --workload-env UNSET", 2, "UNSET is not set"),
        ("--before false", 1, "--before command exited with status 1"),
        ("--work-dir /no/such", 1, "/no/such"),
        ("-e cycles:u", 2, "--event"),
        ("-o .", 2, "not an empty folder"),
    ],
)
def test_wrong_input_gets_one_message(controller, service, run, words, status, said):
    controller.write("wrong", "not the password\n")
    controller.write("bench.rb", "#!/usr/bin/env ruby\nputs 1\n")
    what = () if words.startswith(("--target", "--pid")) else service
    done = run(*what, *words.replace("guarded", PASSWORD_USER).split(), status=status)
    assert_one_message(done, said)


def test_a_wrong_host_or_key_gets_one_message(db01, controller, service):
    controller.trust(db01)
    controller.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "other_key"])

    def fails(hosts, *words, status=1):
        return controller.profremote("run", "--hosts", hosts, *service, *words, status=status)

    assert_one_message(fails(f"127.0.0.1:{free_port()}"), "refused")
    place = f"{SUDO_USER}@{db01.address}:{db01.port}"
    assert_one_message(fails(place, "--private-key", "other_key"), "refused")
    controller.write_inventory(db01)
    assert_one_message(fails("db1", status=2), "The nearest are db01")


def assert_one_message(done, said):
    """Apart from progress, a line with the cause, and indented lines with the fix."""
    progress = (": connecting", ": recording")
    first, *rest = [line for line in done.stderr.splitlines() if not line.endswith(progress)]
    assert all(line.startswith("  ") for line in rest), done.stderr
    assert said in "\n".join([first, *rest])
    assert done.stdout == ""
