"""index.html: every host of a run, the outliers, and one merged flame graph."""

from __future__ import annotations

import contextlib
import errno
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple
from urllib.parse import quote

import jinja2

from profremote.contract.findings import of_files
from profremote.fleet.pages.digest import MAX_PROFILE_BYTES
from profremote.fleet.pages.digests import Digests
from profremote.fleet.pages.function_index import HostsByFunction
from profremote.fleet.pages.outliers import (
    FEWEST_PEERS,
    Outlier,
    find_outliers,
    most_unusual_first,
)
from profremote.fleet.pages.places import Link, note_place
from profremote.fleet.pages.templates import load_template
from profremote.fleet.results.outcome import HostOutcome, share
from profremote.fleet.results.run_folder import (
    FLEET_GRAPH,
    FLEET_PAGE,
    LATEST,
    RunFolder,
    folder_name,
)
from profremote.profile.atomic import write_atomically
from profremote.profile.bulk import collection_paused
from profremote.profile.digest.reading import Digest
from profremote.profile.merge import merge
from profremote.profile.model import Metric, Profile
from profremote.report.files import HTML_REPORT
from profremote.report.html import render_html
from profremote.text import listed, plural
from profremote.units import NS_PER_SECOND, format_duration, format_size

_RECORD_ALIKE = "Record all hosts with the same event and mode."
_STATUS_ORDER = ("failed", "pending", "partial", "done")


class _Reason(NamedTuple):
    """Why a host is not in the merged graph."""

    why: str
    fix: str


_UNUSABLE = _Reason("unusable", "Each one's verdict has the fix.")
_UNREADABLE = _Reason(
    f"damaged, or over {format_size(MAX_PROFILE_BYTES)} unpacked",
    "`profremote report` on the host's folder opens a large profile, and tells of any damage.",
)


class _Gathered:
    """The hosts' digests, sorted into those that can be compared and merged."""

    def __init__(self, outcomes: Sequence[HostOutcome], digests: Digests) -> None:
        self.peers: defaultdict[tuple[str, Metric], dict[str, Digest]] = defaultdict(dict)
        self.by_metric: defaultdict[Metric, dict[str, Digest]] = defaultdict(dict)
        self.left_out: dict[str, _Reason] = {}
        self.functions = HostsByFunction()
        self.in_user_space: dict[str, Digest] = {}
        """For hosts with time in the kernel that are set beside one without."""
        self._digests = digests
        for outcome in (one for one in outcomes if one.has_usable_samples):
            digests.begin(outcome.name)
        digests.complete()
        for number, outcome in enumerate(outcomes):
            if outcome.has_usable_samples:
                self._add(number, outcome)
            elif outcome.summary and outcome.summary["samples"]:
                self.left_out[outcome.name] = _UNUSABLE
        self.merged = max(self.by_metric.values(), key=len, default={})
        self._read_without_kernel()

    def _add(self, number: int, outcome: HostOutcome) -> None:
        if not (reading := self._digests.take(outcome.name)):
            self.left_out[outcome.name] = _UNREADABLE
        elif reading.digest:
            self.functions.add(number, reading.functions)
            digest, metric = reading.digest, reading.digest.overview.metrics[0]
            self.peers[outcome.peers, metric][outcome.name] = digest
            self.by_metric[metric][outcome.name] = digest

    def _read_without_kernel(self) -> None:
        mixed = filter(_lacking_kernel, [self.merged, *self.peers.values()])
        hosts = {host: one for group in mixed for host, one in group.items() if one.has_kernel_time}
        for host in hosts:
            self._digests.begin(host, user_space=True)
        self._digests.complete()
        for host in hosts:
            reading = self._digests.take(host, user_space=True)
            if not (reading and reading.digest):
                raise OSError(errno.EIO, f"the profile of {host} changed while it was read")
            self.in_user_space[host] = reading.digest


@collection_paused()
def write_page(
    folder: RunFolder, outcomes: Sequence[HostOutcome], digests: Digests | None = None
) -> list[Outlier]:
    """`digests` are those begun while the hosts arrived."""
    home = folder.path.resolve().name
    with contextlib.closing(digests or Digests(folder, len(outcomes))) as digests:
        hosts = _Gathered(outcomes, digests)
    for outcome in outcomes:
        homes = (f"{name}/{folder_name(outcome.name)}" for name in (home, LATEST))
        up = Link("up", "All hosts", f"../{FLEET_PAGE}")
        note_place(folder.host_path(outcome.name) / HTML_REPORT, homes, [up])
    peers, by_metric, merged, left_out = hosts.peers, hosts.by_metric, hosts.merged, hosts.left_out
    in_user_space = hosts.in_user_space

    found = (_outliers_among(group, in_user_space) for group in peers.values())
    outliers = most_unusual_first(list(chain.from_iterable(found)))

    unsearched = list(left_out)
    for metric, group in by_metric.items():
        if group is not merged:
            left_out |= dict.fromkeys(
                group, _Reason(f"measured {metric.name}, unlike most", _RECORD_ALIKE)
            )
    if merged:
        overviews = [one.overview for one in _alike(merged, in_user_space).values()]
        lacking = [one.name for one in outcomes if one.name not in merged]
        graph = render_html(_merged(overviews, lacking), plural(len(merged), "host"))
        write_atomically(folder.path / FLEET_GRAPH, graph.encode())
        note_place(folder.path / FLEET_GRAPH, (home, LATEST), [Link("up", "All hosts", FLEET_PAGE)])

    odd = {outlier.host for outlier in outliers}
    rows = sorted(outcomes, key=lambda one: (one.name not in odd, _STATUS_ORDER.index(one.status)))
    page = _template().render(
        run=folder.manifest,
        hosts=rows,
        statuses=Counter(one.status for one in outcomes),
        outliers=outliers,
        odd=odd,
        compared=any(len(group) >= FEWEST_PEERS for group in peers.values()),
        uncompared=[
            host for group in peers.values() if len(group) < FEWEST_PEERS for host in group
        ],
        fewest_peers=FEWEST_PEERS,
        numbers={one.name: number for number, one in enumerate(outcomes)},
        functions=hosts.functions.packed(),
        unsearched=unsearched,
        home=home,
        merged=list(merged),
        left_out=left_out,
        without_kernel=[host for group in by_metric.values() for host in _lacking_kernel(group)],
        graph=FLEET_GRAPH,
    )
    write_atomically(folder.path / FLEET_PAGE, page.encode())
    return outliers


def _merged(overviews: Sequence[Profile], lacking: Sequence[str]) -> Profile:
    whole = merge(overviews)
    if lacking:
        found, hosts = len(overviews), listed(lacking, 3)
        flaw = of_files.HOSTS_LEFT_OUT(found=found, expected=found + len(lacking), hosts=hosts)
        whole.verdict.findings.append(flaw)
    return whole


def _lacking_kernel(group: Mapping[str, Digest]) -> list[str]:
    """The hosts without time in the kernel, if others have it."""
    lacking = [host for host, digest in group.items() if not digest.has_kernel_time]
    return lacking if len(lacking) < len(group) else []


def _alike(
    group: Mapping[str, Digest], in_user_space: Mapping[str, Digest]
) -> Mapping[str, Digest]:
    if not _lacking_kernel(group):
        return group
    return {
        host: in_user_space[host] if one.has_kernel_time else one for host, one in group.items()
    }


def _outliers_among(
    group: Mapping[str, Digest], in_user_space: Mapping[str, Digest]
) -> list[Outlier]:
    """One host without root must not hide what the others' kernels tell of each other."""
    found = find_outliers({host: one.shares for host, one in _alike(group, in_user_space).items()})
    if _lacking_kernel(group):
        named = {one.host for one in found}
        having = {host: one.shares for host, one in group.items() if one.has_kernel_time}
        found += [one for one in find_outliers(having) if one.host not in named]
    return found


def _template() -> jinja2.Template:
    return load_template(
        "index.html.j2",
        share=share,
        folder=lambda name: quote(folder_name(name)),
        duration=lambda ns: format_duration(ns / NS_PER_SECOND),
    )
