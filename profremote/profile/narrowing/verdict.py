"""The verdict on some of a profile's hosts or processes. analysis/verdict.js does the same.

Unnamed code and cut stacks are judged for each process. All else is about a whole recording.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple, Optional

from profremote.contract.findings import Finding, of_files, of_samples, of_symbols
from profremote.profile.model import Module, Profile
from profremote.profile.unnamed import DEGRADING_SHARE, NOTABLE_SHARE
from profremote.profile.verdict import Verdict


class HostFlaws(NamedTuple):
    """Of a host with samples of several processes."""

    host: str
    codes: list[str]
    """Those of the host's findings that the processes' own take the place of."""
    processes: dict[str, list[Finding]]


def of_hosts(verdict: Verdict, hosts: Collection[str]) -> Verdict:
    return Verdict(
        [
            one
            for one in verdict.findings
            if (one.host in hosts if one.host else not one.is_a(of_files.MISSING_HOSTS))
        ]
    )


def of_processes(profile: Profile, chosen: set[tuple[str, str]]) -> Verdict:
    """`chosen` has hosts, and names of processes on them."""
    hosts = {host for host, _ in chosen}
    findings = [one for one in profile.verdict.findings if not one.host or one.host in hosts]
    for host, codes, processes in flaws_by_process(profile):
        names = [name for name in processes if (host, name) in chosen]
        if 0 < len(names) < len(processes):
            findings = [
                one for one in findings if one.code not in codes or one.host not in ("", host)
            ]
            findings += [one for name in names for one in processes[name]]
    return Verdict(findings)


def flaws_by_process(profile: Profile) -> list[HostFlaws]:
    # Another tool's file is judged only as a whole, since its fixes lie where it was made.
    recorded = any(one.rounds for one in profile.recordings)
    if not recorded or len({one.process for one in profile.labels}) < 2:
        return []
    hosts = _unnamed_weights(profile)
    return [
        _host_flaws(profile, host, processes, named=len(hosts) > 1)
        for host, processes in hosts.items()
        if len(processes) > 1
    ]


_Weights = Counter[Optional[Module]]
"""Exclusive weight in each module's unnamed code, and under None all the rest."""


def _unnamed_weights(profile: Profile) -> dict[str, dict[str, _Weights]]:
    """By host and process."""
    files = [one if one.is_file else None for one in profile.modules]
    unnamed = [None if one.function else files[one.module] for one in profile.frames]
    ends = [unnamed[stack[-1]] if stack else None for stack in profile.stacks]
    by_labels: defaultdict[int, _Weights] = defaultdict(Counter)
    samples = profile.samples
    for labels, stack, weight in zip(samples.labels, samples.stack, *samples.weights[:1]):
        by_labels[labels][ends[stack]] += weight
    hosts: dict[str, dict[str, _Weights]] = {}
    for number, weights in by_labels.items():
        own = profile.labels[number]
        if not own.idle:
            hosts.setdefault(own.host, {}).setdefault(own.process, Counter()).update(weights)
    return hosts


def _host_flaws(
    profile: Profile, host: str, processes: dict[str, _Weights], *, named: bool
) -> HostFlaws:
    recordings = [one for one in profile.recordings if one.host == host or not named]
    stored = [one.observed["cut_stacks"] for one in recordings if "cut_stacks" in one.observed]
    fixes = {
        _most_unnamed(sum(processes.values(), Counter())): one.fix
        for one in profile.verdict.findings
        if one.is_a(of_symbols.UNKNOWN_SYMBOLS) and one.host in ("", host)
    }
    flaws = {}
    for name, weights in processes.items():
        cut = Verdict.from_json({"findings": [one[name] for one in stored if name in one]}).findings
        flaws[name] = [
            one._replace(message=f"{name}: {one.message}", host=host if named else "")
            for one in (*_unnamed_code(weights, fixes), *cut)
        ]
    codes = [of_symbols.UNKNOWN_SYMBOLS.code]
    if stored and len(stored) == len(recordings):
        codes.append(of_samples.CUT_STACKS.code)
    return HostFlaws(host, codes, flaws)


def _most_unnamed(weights: _Weights) -> Module | None:
    return next((module for module, _ in weights.most_common() if module), None)


def _unnamed_code(weights: _Weights, fixes: dict[Module | None, str]) -> list[Finding]:
    """`fixes` has the recorder's advice, which knows more, for the host's worst module."""
    total, most = sum(weights.values()), _most_unnamed(weights)
    share = 1 - weights[None] / total if total else 0
    if not most or share < NOTABLE_SHARE:
        return []
    worse = share >= DEGRADING_SHARE
    finding = of_symbols.UNNAMED_IN_PROCESS(share=share, module=most.name, worse=worse)
    return [finding._replace(fix=fixes.get(most, finding.fix))]
