"""Whether a share changed, or chance moved it. Every comparison in profremote asks here.

The page asks about slices that no one foresaw, so analysis/judgement.js repeats `p_value`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from profremote.profile.comparison import statistics

# However long a round is, the next differs from it as if it had only so many samples. The kernel's
# work depends on what else the machine does. `python -m benchmarks changes` tries both figures.
_ROUND_WORTH, _KERNEL_ROUND_WORTH = 2000, 150
_WIDEST_DRIFT = 0.4
"""Of a share, from round to round: far more than is usual."""
_MANIFOLD = 10
LEAST_UNASKED = 0.05
_UNASKED_COMPARISONS = 100
SPREAD_SIGMAS = 5
_UNNAMED_WORTH, _OWN_TIME_WORTH = 0.75, 1.15


class Share(NamedTuple):
    """One side's evidence."""

    value: float
    """From 0 to 1."""
    samples: float
    """How many independent samples of equal weight would be as precise."""
    rounds: Sequence[float] = ()
    """The value in each round."""
    in_kernel: float = 0.0
    """The part of the whole that is both this share's and the kernel's."""
    whole: float = 0.0
    grain: float = 0.0
    """The weight of its side, and of a sample that is typical of this share alone."""


def p_value(before: Share, after: Share, allowance: float = 1.0) -> float:
    """Of sampling and of the spread between runs, the likelier explanation counts.

    `allowance` is this test's part of the false alarms, from `allowance_for`.
    """
    if before.value == after.value:
        return 1.0
    in_kernel = (before.in_kernel + after.in_kernel) / (before.value + after.value)
    drift = (1 - in_kernel) / _ROUND_WORTH + in_kernel / _KERNEL_ROUND_WORTH
    # A few long waits elsewhere blur every share, but cannot multiply one that has many samples.
    low, high = sorted((before.value, after.value))
    grain = max(before.grain, after.grain) if high >= _MANIFOLD * low else 0
    old, new = (
        1 / (1 / max(one.samples, grain and one.whole / grain) + drift / (len(one.rounds) or 1))
        for one in (before, after)
    )
    return _p_value(before, old, after, new, allowance)


def measured_p_value(before: Share, after: Share, allowance: float) -> float:
    """By the noise that the recordings show, with no spread between runs assumed. It is for gates,
    whose limit says what spread their owner accepts."""
    return _p_value(before, before.samples, after, after.samples, allowance)


def _p_value(before: Share, old: float, after: Share, new: float, allowance: float) -> float:
    sampling = statistics.shares_p(before.value, old, after.value, new)
    return min(1.0, max(sampling, _rounds_p(before.rounds, after.rounds)) / allowance)


def allowance_for(part: float, tests: int) -> float:
    """Weighted Bonferroni. Half the allowance for false alarms is spread evenly, and half by each
    test's `part` of all that is tested, so that a long tail does not hide a hot function."""
    return 0.5 / max(1, tests) + 0.5 * part


def is_real(before: Share, after: Share, allowance: float = 1.0) -> bool:
    return p_value(before, after, allowance) < statistics.SIGNIFICANCE


def stands_out(usual: Share, one: Share, spread: float, tests: int) -> bool:
    """For a history or a fleet, where each run is compared unasked: the change must be real even
    among many such comparisons, large, and far beyond the `spread` of the other runs."""
    if abs(one.value - usual.value) < max(LEAST_UNASKED - 1e-9, SPREAD_SIGMAS * spread):
        return False
    allowance = allowance_for((usual.value + one.value) / 2, tests)
    return is_real(usual, one, allowance / _UNASKED_COMPARISONS)


def telling(before: float, after: float, own_change: float, named: bool) -> float:
    """How well a subtree with these shares tells two profiles apart.

    A caller has the same change within more that stayed, and a callee has only a part of it, so
    both score less than the frame at which the change begins.
    """
    middle = (before + after) / 2
    information = _entropy(middle) - (_entropy(before) + _entropy(after)) / 2
    # All but a subtree changes as much as it does; the smaller of the two is the news.
    score = information * math.sqrt(max(0.0, 1 - min(before, after)))
    is_own = own_change * (after - before) >= (after - before) ** 2 / 2
    return score * (_OWN_TIME_WORTH if is_own else 1) * (1 if named else _UNNAMED_WORTH)


def kind_of_change(before: float, after: float, significant: bool) -> str:
    if not significant:
        return "noise"
    if not before or not after:
        return "new" if after else "vanished"
    return "grew" if after > before else "shrank"


def _rounds_p(before: Sequence[float], after: Sequence[float]) -> float:
    """Few rounds leave the t test in doubt about any change. One that dwarfs both their spread
    and the widest drift needs no more of them."""
    student = statistics.rounds_p(before, after)
    if student is None:
        return 0.0
    old, new = fmean(before), fmean(after)
    middle = (old + new) / 2
    widest = (_WIDEST_DRIFT * middle * (1 - middle)) ** 2
    variance = max(widest, statistics.pooled_variance(before, after))
    variance *= 1 / len(before) + 1 / len(after)
    return min(student, statistics.normal_p(new - old, variance))


def _entropy(share: float) -> float:
    return -sum(part * math.log(part) for part in (share, 1 - share) if part > 0)
