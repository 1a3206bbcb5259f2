import contextlib
import os
from collections import Counter

import pytest
from hypothesis import settings

from profremote.profile.bulk import collect_seldom
from tests import hosts
from tests.hosts.host import CLOSED_ARCHIVE
from tests.programs import build_busy

os.environ["PROFREMOTE_DEBUG_ARCHIVE"] = CLOSED_ARCHIVE
os.environ["DEBUGINFOD_URLS"] = ""

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")
collect_seldom()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """xdist's own order, by the number of tests, but with the short unit tests at the end, so
    that no worker idles while another has a long file left."""
    if hasattr(config, "workerinput"):
        counts = Counter(item.path for item in items)
        items.sort(key=lambda item: (item.nodeid.startswith("tests/unit/"), -counts[item.path]))


@pytest.fixture(scope="session")
def missing():
    """`missing(reason)` skips a test that this machine cannot run. In CI it fails the test."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def hosts_available(missing):
    if reason := hosts.why_unavailable():
        missing(reason)


@pytest.fixture(scope="session")
def guests_available(missing):
    if reason := hosts.why_unavailable(guests=True):
        missing(reason)


def _host_starter(start=hosts.start_host):
    with contextlib.ExitStack() as stack:
        yield lambda *name, **kind: stack.enter_context(start(*name, **kind))


@pytest.fixture
def start_host(hosts_available):
    """`tests.hosts.start_host`, for hosts that end with the test."""
    yield from _host_starter()


@pytest.fixture(scope="module")
def start_module_host(hosts_available):
    """`tests.hosts.start_host`, for hosts that a module's tests share."""
    yield from _host_starter()


@pytest.fixture
def start_guest(guests_available):
    """`tests.hosts.start_guest`, for guests that end with the test."""
    yield from _host_starter(hosts.start_guest)


@pytest.fixture(scope="module")
def start_module_guest(guests_available):
    """`tests.hosts.start_guest`, for guests that a module's tests share."""
    yield from _host_starter(hosts.start_guest)


@pytest.fixture
def host(start_host):
    """A fresh Debian 12 host called db01, with perf."""
    return start_host()


@pytest.fixture(scope="session")
def cache_home(tmp_path_factory):
    """For controllers to share, or each would pack the recorder anew."""
    return str(tmp_path_factory.getbasetemp() / "cache")


@pytest.fixture
def controller(hosts_available, tmp_path, cache_home):
    controller = hosts.Controller(tmp_path / "controller")
    controller.env["XDG_CACHE_HOME"] = cache_home
    return controller


@pytest.fixture(scope="session")
def start_busy(tmp_path_factory):
    """`start_busy(host)` runs the service `busy`, whose time goes to `churn`, and gives its pid."""
    program = build_busy(tmp_path_factory.mktemp("busy"))
    return lambda host: host.spin(host.put("/usr/local/bin/busy", program), user=hosts.PLAIN_USER)
