"""What it costs to watch for matching processes, on a host that starts very many others."""

import statistics
from collections.abc import Iterator

from benchmarks.figures import Line, bound, compare, interleave
from benchmarks.lab import Lab
from tests.programs import build_busy

# Prints how many programs it started in so many seconds.
_FORKER = (
    "n=0; end=$((${{EPOCHREALTIME/./}} + {seconds}000000)); "
    "while ((${{EPOCHREALTIME/./}} < end)); do /bin/true; ((++n)); done; echo $n"
)


def forking_host(lab: Lab) -> Iterator[Line]:
    host, seconds = lab.start_host("db01"), lab.seconds(5)
    host.put("/usr/local/bin/busy", build_busy(lab.folder))
    pid = host.start("busy 100")

    def recorded(*target: object) -> tuple[float, float]:
        work = ("--workload-cmd", _FORKER.format(seconds=seconds), "--debuginfo", "none")
        run = lab.run("db01", *map(str, target), *work)
        own_seconds = run.summary["cost"]["recording_cpu_seconds"]
        return int(run.workload_log()) / seconds, own_seconds / seconds

    found = interleave(
        lab.pairs,
        target=lambda: recorded("--target", "busy"),
        pid=lambda: recorded("--pid", pid),
        match=lambda: recorded("--match", "^busy"),
    )
    base, base_shares = zip(*found["pid"], strict=True)
    for option in ("target", "match"):
        rates, shares = zip(*found[option], strict=True)
        what = f"A shell starts programs for {seconds} s: `--{option}`, against `--pid`"
        yield compare(what, rates, base, "{:,.0f} starts/s".format, at_least=0.95)
        extra = statistics.median(shares) - statistics.median(base_shares)
        yield bound("- the profiler's added CPU", extra, "{:.1%} of one".format)
