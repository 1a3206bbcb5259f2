"""Totals by function. A function is a name in a module, whatever its addresses."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from operator import is_, itemgetter
from typing import NamedTuple

from profremote.contract import summary
from profremote.profile.filters import without_idle
from profremote.profile.model import Profile, Table

Stacks = Mapping[tuple[int, ...], int]
"""Weights by stack, where a stack is function numbers from the root to the leaf."""


class Function(NamedTuple):
    name: str
    module: str


class FunctionRow(NamedTuple):
    name: str
    module: str
    self: int
    total: int


class NamedCaller(NamedTuple):
    """Of the nearest named functions above an unnamed one, that with most of its weight."""

    name: str
    module: str
    percent: float
    """Of the unnamed function's inclusive weight."""


class Neighbours(NamedTuple):
    callers: dict[int, int]
    callees: dict[int, int]


class TreeNode(NamedTuple):
    function: int
    depth: int
    self: int
    total: int
    siblings: int
    """How many nodes that are shown share its parent, itself included."""


class _Numbers:
    def __init__(self, profile: Profile) -> None:
        self.tables = profile.modules, profile.frames, profile.stacks
        self.functions: Table[Function] = Table()
        modules = [module.name for module in profile.modules]
        self.of_frame = [
            self.functions.intern(Function(profile.function_name(frame), modules[frame.module]))
            for frame in profile.frames
        ]
        self.stacks: Table[tuple[int, ...]] = Table()
        self.of_stack: dict[int, int] = {}
        """For those that have had any weight."""


_shared: ContextVar[_Numbers] = ContextVar("shared")


@contextlib.contextmanager
def numbered_once(profile: Profile) -> Iterator[None]:
    """For several questions about a profile whose modules, frames and stacks no longer change."""
    token = _shared.set(_Numbers(profile))
    try:
        yield
    finally:
        _shared.reset(token)


class FunctionIndex:
    """Numbers the functions of a profile."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        numbers, tables = _shared.get(None), (profile.modules, profile.frames, profile.stacks)
        if not (numbers and all(map(is_, numbers.tables, tables))):
            numbers = _Numbers(profile)
        self._numbers = numbers
        self.functions, self.of_frame = numbers.functions, numbers.of_frame

    def stacks(self, weights: Sequence[int]) -> Stacks:
        """Adds up a weight for each sample."""
        stacks: dict[tuple[int, ...], int] = defaultdict(int)
        of_frame, known = self.of_frame, self._profile.stacks.values
        sums = add_up(self._profile.samples.stack, weights)
        if len(self.functions) == len(of_frame):  # Each frame is a function of its own.
            for stack, weight in sums.items():
                stacks[known[stack]] += weight
            return stacks
        of_stack, found = self._numbers.of_stack, self._numbers.stacks
        for stack in sums.keys() - of_stack.keys():
            of_stack[stack] = found.intern(renumbered(known[stack], of_frame))
        alike: dict[int, int] = defaultdict(int)
        for stack, weight in sums.items():
            alike[of_stack[stack]] += weight
        stacks.update(zip(map(found.values.__getitem__, alike), alike.values()))
        return stacks

    def self_and_total(self, stacks: Stacks) -> tuple[list[int], list[int]]:
        """Exclusive and inclusive weight by function number. Recursion counts once."""
        own, total = [0] * len(self.functions), [0] * len(self.functions)
        for stack, weight in stacks.items():
            if stack:
                own[stack[-1]] += weight
            for function in set(stack):
                total[function] += weight
        return own, total

    def named_callers(self, stacks: Stacks) -> dict[int, NamedCaller]:
        """By function number, for those that go by an offset."""
        frames = list(zip(self.of_frame, self._profile.frames))
        wanted = {function for function, frame in frames if frame.start is not None}
        named = {function for function, frame in frames if frame.function}
        weights: dict[int, Counter[int | None]] = defaultdict(Counter)
        for stack, weight in stacks.items() if wanted else ():
            above, outermost = None, {}
            for function in stack:
                if function in named:
                    above = function
                elif function in wanted and function not in outermost:
                    outermost[function] = above
            for function, caller in outermost.items():
                weights[function][caller] += weight
        callers = {}
        for function, found in weights.items():
            ranked = [
                (-part, self.functions[one]) for one, part in found.items() if one is not None
            ]
            if ranked:
                lead, best = min(ranked)
                callers[function] = NamedCaller(*best, round(-100 * lead / sum(found.values()), 1))
        return callers

    def add_callee_weights(self, total: list[int], metric: int) -> None:
        for one in self._profile.callee_weights:
            if one.metric == self._profile.metrics[metric].name:
                total[self.of_frame[one.frame]] += one.weight


def renumbered(stack: tuple[int, ...], numbers: Sequence[int]) -> tuple[int, ...]:
    """itemgetter is twice as fast as map, but gives a tuple only for two or more."""
    if len(stack) < 2:
        return tuple(map(numbers.__getitem__, stack))
    found: tuple[int, ...] = itemgetter(*stack)(numbers)
    return found


def add_up(keys: Iterable[int], weights: Iterable[int]) -> dict[int, int]:
    sums: dict[int, int] = defaultdict(int)
    for key, weight in zip(keys, weights):
        if weight:
            sums[key] += weight
    return sums


def weights_of(profile: Profile, metric: int) -> list[int]:
    """The metric's column; a profile without samples may have no metric at all."""
    return profile.samples.weights[metric] if profile.metrics else []


def function_table(profile: Profile, metric: int = 0, idle: bool = False) -> list[FunctionRow]:
    """Every function with any weight, heaviest `self` first. Idle waits count only if asked."""
    profile = profile if idle else without_idle(profile)
    index = FunctionIndex(profile)
    own, total = index.self_and_total(index.stacks(weights_of(profile, metric)))
    index.add_callee_weights(total, metric)
    rows = [
        FunctionRow(function.name, function.module, own[number], total[number])
        for number, function in enumerate(index.functions)
        if total[number]
    ]
    return sorted(rows, key=lambda row: (-row.self, -row.total, row.name, row.module))


def named_callers(profile: Profile) -> dict[Function, NamedCaller]:
    """For the rows of `function_table` that go by an offset."""
    if all(frame.start is None for frame in profile.frames):
        return {}
    profile = without_idle(profile)
    index = FunctionIndex(profile)
    found = index.named_callers(index.stacks(weights_of(profile, 0)))
    return {index.functions[function]: caller for function, caller in found.items()}


def top_functions(profile: Profile) -> list[summary.FunctionRow]:
    """As a run's summary lists them."""
    callers, rows = named_callers(profile), []
    for name, module, own, total in function_table(profile)[: summary.TOP_FUNCTIONS]:
        row: summary.FunctionRow = {"name": name, "module": module, "self": own, "total": total}
        if caller := callers.get(Function(name, module)):
            row["named_caller"] = {
                "name": caller.name,
                "module": caller.module,
                "percent": caller.percent,
            }
        rows.append(row)
    return rows


def neighbours(stacks: Stacks, functions: Iterable[int]) -> dict[int, Neighbours]:
    """The weight through each direct caller and callee. A stack counts once for each."""
    found = {function: Neighbours(defaultdict(int), defaultdict(int)) for function in functions}
    wanted = set(found)
    for stack, weight in stacks.items():
        if wanted.isdisjoint(stack):
            continue
        for caller, callee in set(zip(stack, stack[1:])):
            if callee in wanted:
                found[callee].callers[caller] += weight
            if caller in wanted:
                found[caller].callees[callee] += weight
    return found


def call_tree(stacks: Stacks, at_least: float) -> Iterator[TreeNode]:
    """The nodes of that weight or more, each before its children, heaviest first."""

    def children(rows: _Rows, depth: int) -> list[tuple[TreeNode, _Rows]]:
        groups = defaultdict(list)
        for row in rows:
            groups[row[0][depth]].append(row)
        totals = {function: sum(map(_WEIGHT, group)) for function, group in groups.items()}
        shown = [function for function, total in totals.items() if total >= at_least]
        shown.sort(key=lambda function: (totals[function], -function))
        branches = []
        for function in shown:
            deeper = [row for row in groups[function] if row[2] > depth + 1]
            own = totals[function] - sum(map(_WEIGHT, deeper))
            branches.append((TreeNode(function, depth, own, totals[function], len(shown)), deeper))
        return branches

    waiting = children([(one, weight, len(one)) for one, weight in stacks.items() if one], 0)
    while waiting:
        node, rows = waiting.pop()
        yield node
        waiting += children(rows, node.depth + 1)


_Rows = list[tuple[tuple[int, ...], int, int]]
"""Stacks, each with its weight and its length."""
_WEIGHT = itemgetter(1)
