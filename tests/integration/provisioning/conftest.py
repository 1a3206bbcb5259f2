import contextlib
import json
import shutil

import pytest
import yaml

from profremote import bundle
from profremote.fleet.transport.bootstrap import LOADER, loader_input
from tests.archives import Archives, Builder
from tests.archives.build import TOOLS
from tests.hosts import REPOSITORY

# dnf-plugins-core and zypper exclude each other.
MANAGERS = {"apt": (), "dnf": ("dnf", "dnf-plugins-core", "rpm"), "zypper": ("rpm", "zypper")}


@pytest.fixture(scope="session")
def builder(tmp_path_factory, missing):
    if absent := [tool for tool in TOOLS if not shutil.which(tool)]:
        missing(f"building packages needs {', '.join(absent)}: run `make test-setup`")
    with contextlib.closing(Builder(tmp_path_factory.mktemp("b"))) as builder:
        yield builder


@pytest.fixture
def archives(builder, tmp_path):
    with contextlib.closing(Archives(tmp_path / "archives", builder)) as archives:
        yield archives


class Site:
    """A host that runs version 1 of the daemon, and whose archive has version 2 as well."""

    def __init__(self, host, manager, archives, more, **setup):
        self.host, self.manager, self.archives = host, manager, archives
        if manager == "apt":
            self.pid = archives.set_up_apt(host, *more, **setup)
        else:
            self.pid = archives.set_up_rpm(host, manager, *more, **setup)
        self.variables = {
            "profremote_debug_archive": f"{archives.address}/debug",
            "profremote_debug_archive_key": archives.builder.key,
        }

    def debug_package(self, version):
        builder = self.archives.builder
        is_deb = self.manager == "apt"
        return (
            builder.debug_deb(version)
            if is_deb
            else builder.daemon_rpms(version)["ledgerd-debuginfo"]
        )

    def publish_debuginfo(self, *packages):
        if self.manager == "apt":
            self.archives.publish_debs("debug", "bookworm-debug", *packages)
        else:
            self.archives.publish_rpms("debug", *packages)

    def packages(self):
        listing = "dpkg-query -W" if self.manager == "apt" else "rpm -qa"
        return set(self.host.run(listing).stdout.splitlines())

    def move_to(self, version):
        """Upgrades or downgrades the daemon as its administrator would, and restarts it."""
        if self.manager == "apt":
            self.host.run(f"apt-get install -y --allow-downgrades ledgerd=3:{version}-1")
        elif self.manager == "dnf":
            self.host.run(f"dnf -y install ledgerd-3:{version}-1 ledgerd-tools-3:{version}-1")
        else:
            names = (f"{name}=3:{version}-1" for name in ("ledgerd", "ledgerd-tools"))
            self.host.run(["zypper", "-n", "install", "--oldpackage", *names])
        self.host.run(["kill", self.pid])
        self.pid = self.host.spin("/usr/sbin/ledgerd")

    def daemon_pids(self):
        return [process.pid for process in self.host.processes() if process.name == "ledgerd"]

    def ask(self, action, *, options=None, archive=None, user="root", **fields):
        """What a role asks of the host, without the seconds that Ansible takes to start."""
        presets = yaml.safe_load((REPOSITORY / "roles/debuginfo/vars/presets.yml").read_text())
        request = {
            "action": action,
            "check": False,
            "confirmed": False,
            "host_count": 1,
            "manager": self.manager,
            "system": "Test Linux",
            "settings": "",
            "sent": [],
            "sampled": None,
            "unpack": False,
            "options": options or {"target": "ledgerd"},
            "presets": presets["deb" if self.manager == "apt" else "rpm"],
            "archive": {
                "address": self.variables["profremote_debug_archive"],
                "key": self.archives.builder.key,
                "suites": ["bookworm-debug", "bookworm-proposed-updates-debug"],
                "components": ["main"],
                **(archive or {}),
            },
            **fields,
        }
        stdin = loader_input(bundle.build(), "provision") + json.dumps(request).encode()
        done = self.host.run(["python3", "-ISBc", LOADER], input=stdin, user=user)
        return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture
def start_site(start_host, archives):
    def start(manager="apt", *more, release=12, **setup):
        host = start_host(packages=MANAGERS[manager], release=release)
        return Site(host, manager, archives, more, **setup)

    return start
