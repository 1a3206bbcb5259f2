"""Which host spends its time differently from its peers, and in which function."""

from __future__ import annotations

import bisect
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from profremote.profile.comparison import judgement
from profremote.profile.digest.shares import FunctionKey, Shares
from profremote.profile.unnamed import is_unnamed, start_in, without_offset

FEWEST_PEERS = 3
_SIGMAS_PER_DEVIATION = 1.4826  # For the median absolute deviation of normal values.
_MOST_PER_HOST = 3


class Outlier(NamedTuple):
    host: str
    function: str
    module: str
    share: float
    peer_share: float
    """Both in percent; the peers' is the median of the other hosts."""
    inclusive: bool = False
    """Whether the shares count the function's callees too."""
    named_caller: dict[str, str | float] | None = None

    @property
    def excess(self) -> float:
        return self.share - self.peer_share


def find_outliers(hosts: Mapping[str, Shares]) -> list[Outlier]:
    """The most unusual first. A caller is named only where no few functions explain the excess."""
    hosts = {name: shares for name, shares in hosts.items() if shares.samples}
    if len(hosts) < FEWEST_PEERS:
        return []
    found: defaultdict[str, list[Outlier]] = defaultdict(list)
    for outlier in most_unusual_first(_most_exact(list(_excesses(hosts, inclusive=False)))):
        found[outlier.host].append(outlier)
    callers = sorted(_most_exact(list(_excesses(hosts, inclusive=True))), key=_telling)
    for host, caller in {one.host: one for one in callers}.items():
        if 2 * sum(one.excess for one in found[host]) < caller.excess:
            found[host] = [caller, *(one for one in found[host] if one[:3] != caller[:3])]
    return most_unusual_first([one for own in found.values() for one in own[:_MOST_PER_HOST]])


def most_unusual_first(outliers: list[Outlier]) -> list[Outlier]:
    return sorted(outliers, key=lambda one: (-one.excess, one.host))


def _telling(one: Outlier) -> float:
    named = not is_unnamed(one.function, one.module)
    return judgement.telling(one.peer_share / 100, one.share / 100, 0, named)


def _most_exact(outliers: list[Outlier]) -> list[Outlier]:
    """A module's unnamed code as a whole is left out where a few of its functions explain it."""
    explained: defaultdict[tuple[str, str], float] = defaultdict(float)
    for one in outliers:
        if start_in(one.function) is not None:
            explained[one.host, without_offset(one.function)] += one.excess
    return [one for one in outliers if 2 * explained[one.host, one.function] < one.excess]


def _excesses(hosts: Mapping[str, Shares], *, inclusive: bool) -> Iterator[Outlier]:
    """Each host is set against the others, without itself."""
    columns: defaultdict[tuple[FunctionKey, str], dict[str, float]] = defaultdict(dict)
    lead_of_names: Counter[str] = Counter()
    for name, shares in hosts.items():
        for function, share in (shares.inclusive if inclusive else shares.exclusive).items():
            build = shares.build_of(function) if function[1] in shares.builds else ""
            columns[function, build][name] = share
        lead_of_names.update({module: 1 if has else -1 for module, has in shares.named.items()})
    for (function, build), column in columns.items():
        if max(column.values()) < judgement.LEAST_UNASKED:
            continue
        group = [
            name for name, one in hosts.items() if not build or one.build_of(function) == build
        ]
        if len(group) < FEWEST_PEERS:
            continue
        module = function[1]
        ordered = sorted(column.get(one, 0.0) for one in group)
        for name, share in column.items():
            if share - (usual := _median_without(ordered, share)) < judgement.LEAST_UNASKED:
                continue
            own, peers = hosts[name], [one for one in group if one != name]
            values = [column.get(one, 0.0) for one in peers]
            usual_of_module = statistics.median(
                hosts[one].by_module.get(module, 0) for one in peers
            )
            other_symbols = own.named[module] != (lead_of_names[module] > 0)
            if other_symbols and own.by_module[module] - usual_of_module < (share - usual) / 2:
                continue  # The same time as on its peers, under other names.
            spread = _SIGMAS_PER_DEVIATION * statistics.median(abs(one - usual) for one in values)
            # A median is about two thirds as precise as a mean.
            worth = sum(hosts[one].samples for one in peers) * 2 / 3
            sides = judgement.Share(usual, worth), judgement.Share(share, own.samples)
            if judgement.stands_out(*sides, spread, len(columns)):
                percents = round(100 * share, 1), round(100 * usual, 1)
                caller = own.callers.get(function)
                yield Outlier(
                    name, *function, *percents, inclusive, caller._asdict() if caller else None
                )


def _median_without(ordered: Sequence[float], own: float) -> float:
    """Of all but one value, which is `own`. A fleet has as many of these medians as hosts."""
    place, size = bisect.bisect_left(ordered, own), len(ordered) - 1
    low, high = (ordered[one + (one >= place)] for one in ((size - 1) // 2, size // 2))
    return (low + high) / 2
