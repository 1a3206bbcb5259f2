"""A workstation and two hosts that run `busy`: db01 with systemd, and db02 with cron."""

import json
import lzma
from pathlib import Path
from typing import Any

import yaml

from tests.compatibility.pins import FIXTURES
from tests.hosts import Controller, Host, wait_until

SCHEDULES = "/var/lib/profremote/schedules"
ALARM = "/run/alarm"
QUICK = ("--debuginfo", "none", "--no-native-report")


def start_hosts(start) -> tuple[Host, Host]:
    systemd, cron = start("db01", systemd=True), start("db02", packages=["cron", "faketime"])
    cron.start(["cron", "-f"])
    for host in (systemd, cron):
        host.put(ALARM, "0")
    return systemd, cron


class Site:
    def __init__(self, controller: Controller, systemd: Host, cron: Host) -> None:
        self.controller, self.systemd, self.cron = controller, systemd, cron
        self.hosts = [systemd, cron]
        self.cwd, self.profremote = controller.cwd, controller.profremote
        controller.write_inventory(*self.hosts, ansible_pipelining=True)

    def ask(self, *words: Any, hosts: str = "all", status: int = 0) -> dict:
        return json.loads(self.profremote(*words, "--hosts", hosts, "--json", status=status).stdout)

    def play(self, tasks: list[dict]) -> None:
        play = [{"hosts": "db01", "gather_facts": False, "tasks": tasks}]
        self.controller.playbook(self.controller.write("site.yml", yaml.safe_dump(play)))

    def unpack_release(self) -> None:
        """Puts on each host what the release left there, with its timers on."""
        archive = lzma.decompress((FIXTURES / "hosts.tar.xz").read_bytes())
        for host in self.hosts:
            # With today's times, or the result in /var/tmp would have expired.
            unpack = ["tar", "-x", "--touch", "--strip-components=1", "-C", "/", host.name]
            host.run(unpack, input=archive)
            host.path(f"{SCHEDULES}/alarm/activity").unlink()
        self.systemd.run("systemctl daemon-reload")
        self.systemd.run("systemctl start profremote-yearly.timer profremote-daily.timer")
        self.systemd.run("systemctl start profremote-alarm")
        self.cron.start(["sh", "-c", self._cron_command("alarm")])
        for host in self.hosts:
            self.await_activity(host, "alarm", "watching")

    def wipe(self) -> None:
        """Without profremote, so that a fault in it fails one test alone."""
        self.cron.run("rm -f /etc/cron.d/profremote-*")
        self.systemd.run("systemctl stop 'profremote-*'")
        for host in self.hosts:
            # A killed recorder would be salvaged into the next test.
            host.run(["kill", *(one.pid for one in self.running(host))], check=False)
            self.await_end(host)
            host.run(["rm", "-rf", "/var/cache/profremote", *self.files(host)])
            host.put(ALARM, "0")
        self.systemd.run("systemctl daemon-reload")

    def fire(self, host: Host, name: str) -> None:
        """Runs what the timer would, to its end."""
        unit = f"systemctl start --wait profremote-{name}"
        host.run(unit if host.has_systemd else self._cron_command(name))

    def await_activity(self, host: Host, name: str, words: str) -> None:
        path = host.path(f"{SCHEDULES}/{name}/activity")
        wait_until(lambda: path.exists() and words in path.read_text(), f"{name} to be {words}")

    def await_end(self, host: Host) -> None:
        wait_until(lambda: not self.running(host), f"all of ours to end on {host.name}", 30)

    def history(self, host: Host, name: str) -> Path:
        return self.cwd / "profiles/schedules" / name / host.name

    def running(self, host: Host) -> list:
        return [one for one in host.processes() if one.name in ("profremote", "perf")]

    def files(self, host: Host) -> list[str]:
        places = "/etc/cron.d /etc/systemd/system /var/lib /var/tmp"
        found = host.run(f"find {places} -maxdepth 2 -name 'profremote*'", check=False)
        return found.stdout.split()

    def assert_clean(self) -> None:
        for host in self.hosts:
            self.await_end(host)
            assert self.files(host) == []

    def _cron_command(self, name: str) -> str:
        return self.cron.read(f"/etc/cron.d/profremote-{name}").partition(" root ")[2].strip()
