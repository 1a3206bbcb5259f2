"""Publishes packages on loopback, and sets a test host up to use them."""

import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.archives.build import Builder, run

ROCKY = 'ID=rocky\nID_LIKE="rhel centos fedora"\nVERSION_ID="8.10"\nPLATFORM_ID="platform:el8"'
LEAP = 'ID=opensuse-leap\nID_LIKE="suse opensuse"\nVERSION_ID="15.6"'
# The folder of its repository files, its os-release, and the ids of its two repositories.
_RPM_SYSTEMS = {
    "dnf": ("/etc/yum.repos.d", ROCKY, "baseos", "baseos-debug"),
    "zypper": ("/etc/zypp/repos.d", LEAP, "repo-oss", "repo-debug"),
}


class Archives:
    def __init__(self, folder: Path, builder: Builder) -> None:
        self.folder = folder
        self.builder = builder
        self.requests: list[str] = []
        folder.mkdir()
        archives = self

        class Handler(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                archives.requests.append(self.path)

        handler = functools.partial(Handler, directory=folder)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.address = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def publish_debs(self, name: str, suite: str, *packages: Path) -> str:
        root = self._fill(name, f"pool/{suite}", packages)
        arch = run("dpkg", "--print-architecture").strip()
        index = root / f"dists/{suite}/main/binary-{arch}/Packages"
        index.parent.mkdir(parents=True, exist_ok=True)
        index.write_text(run("apt-ftparchive", "packages", f"pool/{suite}", cwd=root))
        facts = {"Suite": suite, "Components": "main", "Architectures": arch}
        options = [f"-oAPT::FTPArchive::Release::{key}={value}" for key, value in facts.items()]
        release = root / "Release"
        release.write_text(run("apt-ftparchive", *options, "release", f"dists/{suite}", cwd=root))
        assert self.builder.key
        run(*self.builder.gpg, "-o", root / f"dists/{suite}/InRelease", "--clearsign", release)
        return f"{self.address}/{name}"

    def publish_rpms(self, name: str, *packages: Path) -> None:
        root = self._fill(name, "Packages", packages)
        run("createrepo_c", root)
        assert self.builder.key
        run(*self.builder.gpg, "--armor", "--detach-sign", root / "repodata/repomd.xml")

    def set_up_apt(self, host, *more: Path, suite: str = "bookworm") -> int:
        """Makes ours the host's only archive, and runs version 1 of the daemon. Gives its pid."""
        daemons = [self.builder.daemon_deb(version) for version in (1, 2)]
        main = self.publish_debs("main", suite, *daemons, *more)
        host.put("/usr/share/keyrings/ours.asc", self.builder.key)
        host.run("rm -rf /etc/apt/sources.list.d/* /var/lib/apt/lists/*_*")
        signed = "[signed-by=/usr/share/keyrings/ours.asc]"
        host.put("/etc/apt/sources.list", f"deb {signed} {main} {suite} main\n")
        host.run("apt-get update && apt-get install -y ledgerd=3:1-1")
        return host.spin("/usr/sbin/ledgerd")

    def set_up_rpm(self, host, manager: str, *more: Path, debug_address: str = "") -> int:
        """Turns a Debian host with dnf or zypper into one that is managed by it, as above."""
        _, release, base, debug = _RPM_SYSTEMS[manager]
        builds = [self.builder.daemon_rpms(version) for version in (1, 2)]
        programs = [build[name] for build in builds for name in ("ledgerd", "ledgerd-tools")]
        self.publish_rpms("base", *programs, *more)
        # Debian turns on a plugin that others ship apart, and whose repository does not exist.
        host.run("rm -f /etc/debian_version /etc/os-release /etc/dnf/plugins/local.conf")
        host.put("/etc/os-release", f'{release}\nPRETTY_NAME="Test Linux"\n')
        host.put("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")
        host.put("/etc/dnf/vars/releasever", "8\n")
        host.put("/etc/pki/ours.asc", self.builder.key)
        self.add_repository(host, manager, base, f"{self.address}/base", enabled=1)
        self.add_repository(host, manager, debug, debug_address or f"{self.address}/debug")
        host.run(["rpm", "--import", "/etc/pki/ours.asc"])
        host.run(["rpm", "--install", *(host.put(f"/opt/{one.name}", one) for one in programs[:2])])
        return host.spin("/usr/sbin/ledgerd")

    def add_repository(self, host, manager: str, name: str, address: str, **settings) -> None:
        """A disabled one, as debug repositories are, unless `settings` say otherwise."""
        usual = {"name": name, "baseurl": address, "enabled": 0}
        usual["gpgkey"] = "file:///etc/pki/ours.asc"
        # RHEL 8 gives up at a repository that does not answer.
        usual |= {"autorefresh": 1} if manager == "zypper" else {"skip_if_unavailable": 0}
        lines = (f"{key}={value}\n" for key, value in (usual | settings).items())
        host.put(f"{_RPM_SYSTEMS[manager][0]}/{name}.repo", f"[{name}]\n{''.join(lines)}")

    def _fill(self, name: str, part: str, packages) -> Path:
        pool = self.folder / name / part
        shutil.rmtree(pool, ignore_errors=True)
        pool.mkdir(parents=True)
        for package in packages:
            shutil.copy(package, pool)
        return self.folder / name
