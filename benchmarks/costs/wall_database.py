"""What `--mode wall` costs MariaDB, and what the BPF tools do."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.costs import bpf_peers
from benchmarks.costs.database import Bench, Load
from benchmarks.figures import Line, interleave
from benchmarks.lab import Lab
from tests.hosts import Host

_Peer = Callable[[Host, int], contextlib.AbstractContextManager[None]]


def _recorded(bench: Bench, mode: str) -> Load:
    return bench.recorded("--debuginfo", "none", "--mode", mode)


def _beside(bench: Bench, peer: _Peer) -> Load:
    with peer(bench.host, int(bench.host.run("pgrep -x mariadbd").stdout)):
        return bench.alone()


def wall(lab: Lab) -> Iterator[Line]:
    bench = Bench(lab, lab.mariadb)
    found = interleave(lab.pairs, ours=partial(_recorded, bench, "wall"), alone=bench.alone)
    yield from bench.kept("`--mode wall`", found["ours"], found["alone"], 0.92)


def peers(lab: Lab) -> Iterator[Line]:
    bench = Bench(lab, lab.start_host("db01", service="mariadb", **bpf_peers.HOST))
    bench.alone()  # Warms the server.
    variants = {
        "default options": partial(_recorded, bench, "cpu"),
        "libbpf's `profile -F 99`": partial(_beside, bench, bpf_peers.profile),
        "alone": bench.alone,
        "libbpf's `offcputime`": partial(_beside, bench, bpf_peers.offcputime),
        "`--mode offcpu`": partial(_recorded, bench, "offcpu"),
    }
    found = dict(interleave(lab.pairs, **variants))
    alone = found.pop("alone")
    for caption, loads in found.items():
        yield from bench.kept(caption, loads, alone)
