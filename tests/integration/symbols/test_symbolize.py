import json
import os
import pty
import shutil

import pytest

from profremote.profile import store
from tests.hosts import Controller, free_port
from tests.integration.symbols.support import Program, faulty_server, names_in, real_debuginfod, run

BINARY = "/opt/service"


@pytest.fixture(scope="module")
def recorded(program, start_module_host, tmp_path_factory):
    """Two hosts with the stripped program, and a run on both that was taken without symbols."""
    hosts = [start_module_host(name) for name in ("db01", "db02")]
    for host in hosts:
        host.put(BINARY, program.stripped, mode=0o755)
    controller = Controller(tmp_path_factory.mktemp("recorded") / "controller")
    controller.write_inventory(*hosts)
    options = ["--launch", f"{BINARY} 60", "--debuginfo", "none", "--no-native-report"]
    controller.profremote("run", "--hosts", "all", *options, "-o", "run")
    return hosts, controller.cwd / "run"


@pytest.fixture
def folder(recorded, controller):
    return shutil.copytree(recorded[1], controller.cwd / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def is_named(folder, host):
    summary = json.loads((folder / "run.json").read_text())["hosts"][host]["summary"]
    findings = summary["verdict"]["findings"]
    signs = {
        "hidden" in names_in(store.load(folder / host / store.FILE_NAME)),
        "hidden" in (folder / host / "report.txt").read_text().split(),
        summary["functions"][0]["name"] in ("hidden", "inner"),
        not any(f"unnamed code in {BINARY}" in finding["message"] for finding in findings),
    }
    assert len(signs) == 1, "the files disagree"
    return signs.pop()


def test_a_debug_file_on_this_machine_names_every_host(folder, controller, program):
    before = contents(folder)
    assert not is_named(folder, "db01")
    command = ["symbolize", "run", "--debuginfo-from", program.debug.parent, "--json"]
    answer = json.loads(controller.profremote(*command).stdout)["hosts"]["db01"]
    assert answer["unnamed_percent_before"] > 50 > answer["unnamed_percent_after"]
    assert is_named(folder, "db01") and is_named(folder, "db02")
    after = contents(folder)
    assert after.keys() == before.keys()
    for page in (folder / "index.html", folder / "db01/flamegraph.html"):
        assert after[page] != before[page]

    assert not json.loads(controller.profremote(*command).stdout)["hosts"]["db01"]["rewritten"]
    assert contents(folder) == after


def test_a_debug_package_names_one_hosts_folder(folder, controller, program, need):
    need("dpkg-deb")
    build_id = program.build_id
    fields = "Package: service-dbgsym\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -"
    controller.write("tree/DEBIAN/control", f"{fields}\nBuild-Ids: {build_id}\n")
    place = f"tree/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    controller.write(place, program.debug.read_bytes())
    controller.write("packages/notes.txt", "not a package")
    run("dpkg-deb", "--build", "tree", "packages", cwd=controller.cwd)
    controller.profremote("symbolize", "run/db02", "--debuginfo-from", "packages")
    assert (is_named(folder, "db01"), is_named(folder, "db02")) == (False, True)


def test_another_build_names_nothing(folder, controller, tmp_path):
    other = Program(tmp_path / "other", "-O1").debug.parent
    done = controller.profremote("symbolize", "run", "--debuginfo-from", other, status=1)
    assert f"unnamed code in {BINARY}" in done.stderr
    assert not is_named(folder, "db01")


def test_hosts_name_it_from_debuginfod_and_one_may_fail(
    folder, controller, recorded, program, need, tmp_path
):
    need("debuginfod")
    host = recorded[0][0]
    files = host.files("/var/tmp", "/var/cache")
    with real_debuginfod(tmp_path, program.debug.parent) as url:
        controller.write_inventory(host, profremote_debuginfod_urls=url)
        done = controller.profremote("symbolize", "run", "--provision", "never", status=3)
    assert "db02: It is not in the inventory" in done.stderr
    assert (is_named(folder, "db01"), is_named(folder, "db02")) == (True, False)
    assert host.files("/var/tmp", "/var/cache") == files


@pytest.mark.parametrize("where", [[], ["--hosts", "db01"]], ids=["here", "on its host"])
def test_a_large_download_is_asked_about_at_a_terminal(
    where, folder, controller, recorded, program
):
    """The server announces 600 MB, and then breaks off: that is seen only by those who go on."""
    controller.write_inventory(recorded[0][0])

    def answer(request):
        if program.build_id in request.path:
            return request.reply(b"", length=600 << 20)
        return request.reply(b"", 404)

    def said(typed=None):
        words = ["symbolize", "run/db01", "--debuginfod-urls", url, "--provision", "never", *where]
        if typed is None:
            return controller.profremote(*words, status=1).stderr
        keyboard, terminal = pty.openpty()
        os.write(keyboard, typed)
        with controller.popen(["profremote", *words], stdin=terminal) as process:
            text = process.communicate()[1]
        os.close(keyboard)
        os.close(terminal)
        return text

    with faulty_server(answer) as (url, _):
        declined, agreed, scripted = said(b"n\n"), said(b"y\n"), said()
    assert "at least 600 MB" in declined and "limit of 500 MB" in declined
    assert "cut short" not in declined
    assert "Go on?" in agreed and "cut short" in agreed
    assert "Go on?" not in scripted and "cut short" in scripted


def test_the_login_users_server_and_proxy_cross_sudo(folder, controller, start_host, program):
    host = start_host()
    host.put(BINARY, program.stripped, mode=0o755)
    host.spin([BINARY, "600000"])
    controller.write_inventory(host)
    behind_proxy = f"http://127.0.0.1:{free_port()}"  # Nothing listens there.

    def answer(request):
        if request.path == f"{behind_proxy}/buildid/{program.build_id}/debuginfo":
            return request.reply(program.debug.read_bytes())
        return request.reply(b"", 404)

    with faulty_server(answer) as (proxy, _):
        exports = f"export DEBUGINFOD_URLS={behind_proxy} http_proxy={proxy}\n"
        host.put("/home/deploy/.bashrc", exports)
        controller.profremote("symbolize", "run/db01", "--provision", "never")
        assert is_named(folder, "db01")
        words = ("--hosts", "db01", "--target", "service", "--debuginfo", "debuginfod")
        assert f"the debug file of {BINARY}" in controller.profremote("provision", *words).stdout


def test_debuginfo_is_installed_on_a_host_whose_binary_is_gone(
    folder, controller, start_host, program
):
    host = start_host("db02")
    controller.write_inventory(host)
    sources = ["--debuginfo-from", program.debug.parent, "--debuginfo", "debuginfod"]
    done = controller.profremote("symbolize", "run", "--hosts", "db02", *sources)
    assert "db02: named" in done.stdout
    assert is_named(folder, "db02")
    assert any(program.build_id[2:] in path for path in host.files("/var/cache/profremote"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nowhere"], "There is no folder"),
        (["."], "holds no profile"),
        (["run", "--debuginfo-from", "nowhere"], "not a folder"),
        (["run", "--debuginfod-urls", "/srv/debug"], "http://"),
    ],
)
def test_wrong_input_changes_nothing(words, cause, folder, controller):
    before = contents(folder)
    assert cause in controller.profremote("symbolize", *words, status=2).stderr
    assert contents(folder) == before


def test_a_script_may_have_closed_its_input(folder, controller, program):
    words = ["symbolize", "run/db01", "--debuginfo-from", program.debug.parent]
    with controller.popen(["sh", "-c", 'exec profremote "$@" <&-', "sh", *words]) as process:
        said = process.communicate()[1]
    assert process.returncode == 0, said
    assert is_named(folder, "db01")
