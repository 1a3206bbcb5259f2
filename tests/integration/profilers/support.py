import json
import tarfile
from collections import Counter

from tests.hosts import SUDO_USER


class Result:
    """A finished run's folder for one host."""

    def __init__(self, controller, host_name="db01", run="profiles/latest", status=0):
        self.folder = (controller.cwd / run / host_name).resolve()
        self.report = json.loads(
            controller.profremote("report", self.folder, "--format", "json", status=status).stdout
        )
        self.grade = self.report["verdict"]["grade"]
        self.findings = {one["code"]: one for one in self.report["verdict"]["findings"]}
        self.functions = {(one["module"], one["name"]): one for one in self.report["functions"]}
        self.seconds = self.report["total"] / 1e9

    def shares(self, names, column="total"):
        found = Counter()
        for (_, name), function in self.functions.items():
            found[name] += 100 * function[column] / self.report["total"]
        return {name: found[name] for name in names}

    def text(self, name):
        return (self.folder / name).read_text()

    def members(self, name):
        with tarfile.open(self.folder / name) as archive:
            return archive.getnames()


def record(controller, host, profiler, *words, user=SUDO_USER, status=0):
    """Also checks that the run leaves nothing behind."""
    controller.write_inventory(host, user=user)
    files = host.files("/var/tmp")
    common = ["--hosts", host.name, "--profiler", profiler, "--debuginfo", "none"]
    done = controller.profremote("run", *common, *words, status=status)
    assert host.files("/var/tmp") <= files
    assert not [one for one in host.processes() if one.name in ("operf", "oprofiled", "till")]
    return done


def serve(host, supervisor):
    """The arguments for a daemon whose two children each do a second of work."""
    folder = host.run("mktemp -d /run/shop.XXXX").stdout.strip()
    host.run(["chmod", "777", folder])
    return [
        *("--launch", f"{supervisor} {folder}"),
        *("--ready", f"cat {folder}/*till.pid {folder}/*stock.pid"),
        *("--workload-cmd", f"/opt/shop/work {folder}"),
    ]
