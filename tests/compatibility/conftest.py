import pytest

from tests.compatibility.pins import new_controller
from tests.compatibility.two_hosts import Site, start_hosts


@pytest.fixture(scope="module")
def hosts(start_module_host, start_busy):
    started = start_hosts(start_module_host)
    for host in started:
        start_busy(host)
    return started


@pytest.fixture
def site(hosts, tmp_path, cache_home):
    site = Site(new_controller(tmp_path), *hosts)
    site.controller.env["XDG_CACHE_HOME"] = cache_home
    yield site
    site.wipe()
