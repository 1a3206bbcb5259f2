import json
import subprocess
from pathlib import Path

from tests.hosts import PLAIN_USER, wait_until

SOURCE = Path(__file__).with_name("moody.c")
HOME = "/var/lib/profremote/schedules"
QUICK = ("--debuginfo", "none", "--no-native-report")
MOOD = "/run/mood"


def build(folder: Path, *flags: str) -> Path:
    program = folder / "moody"
    subprocess.run(["gcc", "-O1", *flags, "-o", program, SOURCE], check=True)
    return program


class Site:
    """A host with the service `moody`, and a workstation that reaches it."""

    def __init__(self, host, controller, program: Path, mood: str) -> None:
        self.host, self.controller = host, controller
        controller.add_ssh_names(host)
        host.put("/usr/local/bin/moody", program)
        self.set_mood(mood)
        self.start_service()

    def start_service(self) -> None:
        self.pid = self.host.spin(["/usr/local/bin/moody", MOOD], user=PLAIN_USER)

    def stop_service(self) -> None:
        self.host.run(["kill", self.pid])

    def set_mood(self, mood: str) -> None:
        self.host.path(MOOD).write_text(mood)

    def command(self, *words, **arguments):
        return self.controller.profremote(*words, "--hosts", self.host.name, **arguments)

    def add(self, name: str, *words, **arguments):
        return self.command("schedule", "add", name, *QUICK, *words, **arguments)

    def listed(self) -> dict:
        printed = json.loads(self.command("schedule", "list", "--json").stdout)
        return {one["name"]: one for one in printed["hosts"][self.host.name]["schedules"]}

    def results(self, name: str) -> list[str]:
        manifests = self.host.path(f"{HOME}/{name}/results").glob("*/profremote-*/result.json")
        return sorted(manifest.parent.parent.name for manifest in manifests)

    def read(self, name: str, file: str) -> str:
        path = self.host.path(f"{HOME}/{name}/{file}")
        return path.read_text() if path.exists() else ""

    def last(self, name: str) -> dict:
        return json.loads(self.read(name, "last.json") or "{}")

    def await_activity(self, name: str, words: str) -> None:
        wait_until(lambda: words in self.read(name, "activity"), f"{name} to be {words}", 120)

    def await_results(self, name: str, count: int) -> list[str]:
        """The names of the first `count` that are seen, whether or not they are pruned again."""
        seen: set[str] = set()

        def enough() -> bool:
            seen.update(self.results(name))
            return len(seen) >= count

        wait_until(enough, f"{count} results of {name}", 240)
        return sorted(seen)

    def fetched(self, name: str) -> list[Path]:
        folder = self.controller.cwd / "profiles/schedules" / name / self.host.name
        return sorted(folder.glob("2*"))

    def leftovers(self) -> list:
        """Of ours, when nothing should be."""
        running = [one for one in self.host.processes() if one.name in ("profremote", "perf")]
        places = "/etc/cron.d /etc/systemd/system /var/lib /var/tmp /tmp"
        found = self.host.run(f"find {places} -maxdepth 2 -name '*profremote*'", check=False)
        return running + found.stdout.split()


def summary_of(run: Path) -> dict:
    return json.loads((run / "summary.json").read_text())
