"""What the verdict advises about names, lines and source text is done, and the finding goes."""

import re
import shlex

import pytest

from tests.integration.main_job.support import Run
from tests.integration.symbols.support import Program, faulty_server, line_marked, names_in

pytestmark = pytest.mark.slow

NEVER = ("--provision", "never")


@pytest.fixture
def record(host, controller):
    controller.write_inventory(host, ansible_pipelining=True)

    def record(binary, *words):
        host.put("/opt/service", binary, mode=0o755)
        usual = ("--launch", "/opt/service 60", "--no-native-report", "--no-kernel")
        controller.profremote("run", "--hosts", "db01", *usual, *words)
        return Run(controller)

    return record


def follow(controller, fix, *more):
    """Runs the `symbolize` that the fix names, on the latest run."""
    command = re.search("`profremote (symbolize.*?)`", fix)[1]
    controller.profremote(*shlex.split(command), "profiles/latest", *more)
    return Run(controller)


def fixes_of(run, code):
    findings = run.summary["verdict"]["findings"]
    return " ".join(one["fix"] for one in findings if one["code"] == code)


def has_lines(run):
    return any(frame.line and frame.file.endswith("service.cpp") for frame in run.profile.frames)


def test_symbolize_brings_the_tool_for_lines(program, record, controller):
    fix = record(program.full, *NEVER).findings["source_lines_missing"]["fix"]
    cured = follow(controller, fix)
    assert "source_lines_missing" not in cured.findings
    assert has_lines(cured)


def test_each_step_on_the_way_to_the_source_text(host, program, record, tmp_path):
    words = ("--source", *NEVER)
    without_lines = Program(tmp_path, "-g0").full
    assert "Install binutils" in fixes_of(record(without_lines, *words), "source_missing")

    host.run("apt-get install -y --no-install-recommends binutils")
    listed = record(without_lines, *words)
    assert listed.profile.disassembly
    assert fixes_of(listed, "source_missing") == "Install its debug package, or build it with -g."

    host.put(str(program.source), program.source, mode=0o600)
    host.run(["chown", "plain", program.source])
    private = record(program.full, *words)
    assert "service.cpp" in private.findings["source_missing"]["message"]
    assert "public or of the binary's owner" in private.findings["source_missing"]["fix"]

    host.run(["chmod", "644", program.source])
    shown = record(program.full, *words)
    assert "service.cpp" not in shown.findings.get("source_missing", {}).get("message", "")
    assert shown.profile.sources[str(program.source)][line_marked("HOT")].endswith("// HOT")


@pytest.mark.parametrize("fault", ["slow", "broken"])
def test_symbolize_has_the_lines_that_a_tool_did_not_give(fault, host, program, record, controller):
    host.run("apt-get install -y --no-install-recommends binutils")
    spoilt = {"slow": 'sleep 16; exec /usr/bin/addr2line "$@"', "broken": "kill -SEGV $$"}
    host.put("/usr/local/bin/addr2line", f"#!/bin/sh\n{spoilt[fault]}\n", mode=0o755)
    fix = record(program.full, *NEVER).findings["source_lines_missing"]["fix"]

    if fault == "broken":
        host.run(["apt-get", "install", "-y", re.search(r"Install a newer (\w+)", fix)[1]])
    cured = follow(controller, fix)
    assert "source_lines_missing" not in cured.findings
    assert has_lines(cured)


def test_symbolize_tries_a_mended_server_again(program, record, controller):
    mended = []

    def answer(request):
        if mended and program.build_id in request.path and request.path.endswith("debuginfo"):
            request.reply(program.debug.read_bytes())
        else:
            request.reply(b"", 404 if mended else 503)

    with faulty_server(answer) as (url, _):
        server = ("--debuginfod-urls", url)
        failed = record(program.stripped, *server)
        mended.append(True)
        cured = follow(controller, failed.findings["debuginfod_failed"]["fix"], *server)
    assert "debuginfod_failed" not in cured.findings
    assert "hidden" in names_in(cured.profile)


def test_a_build_id_lets_the_symbols_be_found(program, record, controller, tmp_path):
    anonymous = Program(tmp_path, "-Wl,--build-id=none")
    assert "-Wl,--build-id" in record(anonymous.stripped).findings["unknown_symbols"]["fix"]

    fix = record(program.stripped).findings["unknown_symbols"]["fix"]
    assert program.build_id in fix
    cured = follow(controller, fix, re.search(r"(\S+) DIR", fix)[1], program.debug.parent)
    assert "unknown_symbols" not in cured.findings
    assert "hidden" in names_in(cured.profile)
