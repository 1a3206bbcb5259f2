"""What `provision` advises in a warning is done, and the warning goes."""

import json
import re

import pytest

from tests.hosts import free_port
from tests.integration.symbols.support import faulty_server

pytestmark = pytest.mark.slow


@pytest.fixture
def site(start_site, controller):
    site = start_site()
    controller.write_inventory(site.host, ansible_pipelining=True, **site.variables)
    return site


def provision(controller, *words):
    """What was installed, and the warnings by their codes."""
    done = controller.profremote("provision", "--hosts", "db01", "--json", *words, status=None)
    answer = json.loads(done.stdout)["hosts"]["db01"]
    return " ".join(answer["installed"]), {one["code"]: one for one in answer["warnings"]}


def test_an_installed_package_or_a_preset(site, controller):
    site.publish_debuginfo(site.debug_package(1))
    note = provision(controller, "--debuginfo-packages", "legderd")[1]["no_such_package"]
    assert "legderd" in note["message"]

    presets = re.search(r"a preset: (.*)\.", note["fix"])[1].replace(" ", "")
    installed, warnings = provision(controller, "--debuginfo-packages", f"ledgerd,{presets}")
    assert "no_such_package" not in warnings
    assert "ledgerd-dbgsym" in installed


def test_another_debuginfod_server(site, controller, builder):
    site.publish_debuginfo()
    _, debug_file, build_id = builder.binary(1)
    target = ("--target", "ledgerd")
    closed = ("--debuginfod-urls", f"http://127.0.0.1:{free_port()}")
    fix = provision(controller, *target, *closed)[1]["debuginfod_failed"]["fix"]

    def answer(request):
        found = request.path == f"/buildid/{build_id}/debuginfo"
        request.reply(debug_file.read_bytes() * found, 200 if found else 404)

    with faulty_server(answer) as (url, _):
        installed, warnings = provision(controller, *target, re.search(r"--[a-z-]+", fix)[0], url)
    assert "debuginfod_failed" not in warnings
    assert "the debug file of /usr/sbin/ledgerd" in installed
