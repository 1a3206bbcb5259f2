import pytest

from tests.integration.main_job.support import QUICK, Run
from tests.programs import build_split


@pytest.fixture(scope="session")
def split(tmp_path_factory):
    return build_split(tmp_path_factory.mktemp("split"))


@pytest.fixture(scope="module")
def db01(start_module_host, split):
    host = start_module_host()
    host.put("/usr/local/bin/shares", split)
    return host


@pytest.fixture
def run_on(controller):
    """`run_on(host, *words)` is `profremote run --hosts db01 ...`, with db01 an SSH name."""
    del controller.env["ANSIBLE_SSH_ARGS"], controller.env["ANSIBLE_SSH_CONTROL_PATH_DIR"]

    def run(host, *words, quick=True, **arguments):
        controller.add_ssh_names(host)
        options = QUICK if quick else ()
        done = controller.profremote("run", "--hosts", "db01", *options, *words, **arguments)
        return Run(controller, done.stdout, done.stderr)

    return run


@pytest.fixture
def run(db01, run_on):
    return lambda *words, **arguments: run_on(db01, *words, **arguments)


@pytest.fixture
def start(db01):
    """`db01.spin`, for programs that end with the test."""
    pids = []

    def start_one(command, **arguments):
        pids.append(db01.spin(command, **arguments))
        return pids[-1]

    yield start_one
    if pids:
        db01.spinners.release()
        db01.run(["kill", "-KILL", *pids], check=False)
