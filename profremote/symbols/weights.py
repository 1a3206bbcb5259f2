"""Where a profile's weight lies, so that limited time goes to the hottest code first."""

from __future__ import annotations

from collections import Counter, defaultdict

from profremote.profile.filters import without_idle
from profremote.profile.model import Profile

C_LIBRARIES = ("libc.so", "libc-", "libpthread", "ld-musl", "ld-linux")
_WORTH_DEBUGINFO = 0.005
_WORTH_LINES = 0.01


def stack_weights(profile: Profile) -> Counter[int]:
    samples = without_idle(profile).samples
    weights: dict[int, int] = defaultdict(int)  # Twice as fast as a Counter.
    for stack, weight in zip(samples.stack, samples.weights[0] if samples.weights else ()):
        weights[stack] += weight
    return Counter(weights)


def frame_weights(profile: Profile) -> tuple[list[int], list[int]]:
    """Each frame's exclusive and inclusive weight."""
    count = len(profile.frames)
    own, inclusive = _sums(profile, list(range(count)))
    return [own.get(at, 0) for at in range(count)], [inclusive.get(at, 0) for at in range(count)]


def offsets_by_module(profile: Profile) -> dict[int, list[int]]:
    """The distinct offsets in each module. Both are ordered hottest first."""
    own, inclusive = frame_weights(profile)
    offsets: dict[int, dict[int, None]] = {}
    for index in sorted(range(len(own)), key=lambda index: (-own[index], -inclusive[index])):
        frame = profile.frames[index]
        if frame.offset is not None:
            offsets.setdefault(frame.module, {})[frame.offset] = None
    return {module: list(found) for module, found in offsets.items()}


def modules_that_matter(profile: Profile) -> set[int]:
    """One stray sample is no reason to fetch a module's debuginfo."""
    return _heavy_modules(profile)[0]


def modules_worth_lines(profile: Profile) -> set[int]:
    """The C library starts every stack, which is no reason to unpack its DWARF."""
    heavy, own = _heavy_modules(profile)
    least = _WORTH_LINES * sum(own.values())
    return {
        module
        for module in heavy
        if own[module] >= least or not profile.modules[module].name.startswith(C_LIBRARIES)
    }


def _heavy_modules(profile: Profile) -> tuple[set[int], dict[int, int]]:
    """And the exclusive weight of each module."""
    own, totals = _sums(profile, [frame.module for frame in profile.frames])
    least = _WORTH_DEBUGINFO * sum(own.values())
    return {module for module, weight in totals.items() if weight >= least}, own


def _sums(profile: Profile, group_of: list[int]) -> tuple[dict[int, int], dict[int, int]]:
    """The exclusive and inclusive weight of each group of frames."""
    own: dict[int, int] = defaultdict(int)
    totals: dict[int, int] = defaultdict(int)
    for callers, leaves in _by_callers(profile).items():
        above, total = set(map(group_of.__getitem__, callers)), 0
        for leaf, weight in leaves:
            group = group_of[leaf]
            own[group] += weight
            total += weight
            if group not in above:
                totals[group] += weight
        for group in above:
            totals[group] += total
    return own, totals


def _by_callers(profile: Profile) -> dict[tuple[int, ...], list[tuple[int, int]]]:
    """Each leaf with its weight. Most stacks differ in nothing else."""
    found = defaultdict(list)
    stacks = profile.stacks.values
    for index, weight in stack_weights(profile).items():
        if stack := stacks[index]:
            found[stack[:-1]].append((stack[-1], weight))
    return found
