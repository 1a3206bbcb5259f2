"""How a host divides its time among functions, for setting it against its peers."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from profremote.profile.filters import without_idle
from profremote.profile.functions import NamedCaller, function_table, named_callers
from profremote.profile.model import Profile
from profremote.profile.unnamed import as_one, builds_by_module, start_in
from profremote.profile.waits import whole_samples

_LEAST_KEPT_SHARE = 0.005
FunctionKey = tuple[str, str]
"""Its name and module."""


class Shares(NamedTuple):
    exclusive: dict[FunctionKey, float]
    inclusive: dict[FunctionKey, float]
    by_module: Mapping[str, float]
    """All from 0 to 1."""
    named: dict[str, bool]
    """By module: whether most of its time has function names."""
    samples: float
    """See `precision`."""
    builds: Mapping[str, str]
    """By module, for those whose unnamed functions are listed by offset as well as together."""
    callers: Mapping[FunctionKey, NamedCaller]

    @classmethod
    def of(cls, profile: Profile, samples: float) -> Shares:
        profile = without_idle(profile)
        total = sum(profile.samples.weights[0]) or 1
        exclusive, inclusive = {}, {}
        lead_of_names: Counter[str] = Counter()
        by_module: defaultdict[str, float] = defaultdict(float)
        rows, builds = function_table(as_one(profile)), builds_by_module(profile)
        for row in rows:
            by_module[row.module] += row.self / total
            nameless = row.name.strip("[]") == row.module.strip("[]")
            lead_of_names[row.module] += -row.total if nameless else row.total
        if builds:
            apart = (row for row in function_table(profile) if start_in(row.name) is not None)
            rows += [row for row in apart if row.module in builds]
        for row in rows:
            if row.total >= _LEAST_KEPT_SHARE * total:
                function = sys.intern(row.name), sys.intern(row.module)
                inclusive[function] = row.total / total
                if row.self >= _LEAST_KEPT_SHARE * total:
                    exclusive[function] = row.self / total
        named = {module: lead > 0 for module, lead in lead_of_names.items()}
        callers: dict[FunctionKey, NamedCaller] = {
            key: caller for key, caller in named_callers(profile).items() if key in inclusive
        }
        return cls(exclusive, inclusive, dict(by_module), named, samples, builds, callers)

    def build_of(self, function: FunctionKey) -> str:
        """The build in which alone this name means that function; empty for any build."""
        return "" if start_in(function[0]) is None else self.builds.get(function[1], "")


def precision(profile: Profile) -> float:
    """How many samples of equal weight would be as precise."""
    samples = whole_samples(without_idle(profile))
    squares = sum(weight * weight / count for _, _, weight, count in samples if count)
    return sum(weight for _, _, weight, _ in samples) ** 2 / squares if squares else 0.0
