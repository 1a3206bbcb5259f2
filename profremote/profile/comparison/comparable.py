"""Refuses two profiles whose difference would say nothing about the program."""

from __future__ import annotations

from collections import Counter

from profremote.errors import ProfremoteError, UsageError
from profremote.profile.comparison.alike import are_on_different_clocks
from profremote.profile.comparison.kernel_time import is_kernel_only
from profremote.profile.functions import add_up, weights_of
from profremote.profile.model import KERNEL, UNKNOWN, WAITING_TIME, Frame, Profile, describe_metric
from profremote.profile.verdict import UNUSABLE

_SAME_OPTIONS = "Record both with the same --event, --mode and --kernel."


def check_usable(profile: Profile, side: str) -> None:
    for finding in profile.verdict.findings:
        if finding.grade == UNUSABLE:
            message = f"The {side} profile is unusable: {finding.message}"
            raise ProfremoteError(message, finding.fix, code="unusable")
    if not any(weights_of(profile, 0)):
        message = f"The {side} profile has no samples to compare."
        fix = (
            "Check the filters, or record it again. "
            "For a function that only one side has, use --function in place of --focus."
        )
        raise ProfremoteError(message, fix, code="unusable")


def check_comparable(before: Profile, after: Profile) -> None:
    """They must have been made alike, and their names aligned."""
    if before.metrics[0] != after.metrics[0]:
        old, new = (describe_metric(profile.metrics[0]) for profile in (before, after))
        raise _refusal(f"one measures {old} and the other {new}", _SAME_OPTIONS)
    old_modes, new_modes = ({one.mode for one in side.recordings} for side in (before, after))
    if old_modes and new_modes and old_modes != new_modes:
        modes = " and ".join(sorted(old_modes | new_modes))
        raise _refusal(f"they were recorded in different modes, {modes}", _SAME_OPTIONS)
    if are_on_different_clocks(before, after):
        cause = "one sampled cycles and the other a timer, and no count of CPU time relates them"
        raise _refusal(cause, _SAME_OPTIONS)
    old_leaves, new_leaves = _leaf_shares(before), _leaf_shares(after)
    for side, one, leaves, other, other_leaves in (
        ("BEFORE", before, old_leaves, after, new_leaves),
        ("AFTER", after, new_leaves, before, old_leaves),
    ):
        if _is_all_kernel(one) and other.recordings and not _is_all_kernel(other):
            raise _refusal(f"{side} sampled the kernel alone", _SAME_OPTIONS)
        if one.metrics[0] != WAITING_TIME and _saw_kernel(one, leaves) and _left_out_kernel(other):
            raise _refusal(f"only {side} includes the kernel", _SAME_OPTIONS)
        _check_symbols(side, _unnamed(one, leaves), _unnamed(other, other_leaves))


def _refusal(cause: str, fix: str) -> UsageError:
    return UsageError(f"These profiles cannot be compared: {cause}.", fix, code="not_comparable")


def _leaf_shares(profile: Profile) -> list[tuple[Frame, float]]:
    weights = add_up(profile.samples.stack, weights_of(profile, 0))
    total = sum(weights.values())
    return [
        (profile.frames[profile.stacks[stack][-1]], weight / total)
        for stack, weight in weights.items()
        if profile.stacks[stack]
    ]


def _saw_kernel(profile: Profile, leaves: list[tuple[Frame, float]]) -> bool:
    # A user-space event still lands in the kernel now and then.
    share = sum(part for frame, part in leaves if profile.modules[frame.module].kind == KERNEL)
    return share > 0.02 or any(one.kernel_recorded and one.rounds for one in profile.recordings)


def _is_all_kernel(profile: Profile) -> bool:
    return any(map(is_kernel_only, profile.recordings))


def _left_out_kernel(profile: Profile) -> bool:
    return bool(profile.recordings) and not any(one.kernel_recorded for one in profile.recordings)


def _unnamed(profile: Profile, leaves: list[tuple[Frame, float]]) -> dict[str, tuple[float, float]]:
    """By module, and for the whole as "": its share, and its share without a symbol."""
    shares: Counter[tuple[str, bool]] = Counter()
    for frame, share in leaves:
        unnamed = not frame.function or (frame.function[0], frame.function[-1]) == ("[", "]")
        for module in (profile.modules[frame.module].name, ""):
            shares[module, unnamed] += round(share * 1e9)
    return {
        module: ((shares[module, False] + shares[module, True]) / 1e9, shares[module, True] / 1e9)
        for module, _ in list(shares)
    }


def _check_symbols(
    side: str, modules: dict[str, tuple[float, float]], others: dict[str, tuple[float, float]]
) -> None:
    # A stripped binary keeps its exported names, so part of it being nameless is enough.
    for module in sorted(modules.keys() & others.keys(), reverse=True):
        (share, unnamed), (other_share, other_unnamed) = modules[module], others[module]
        whole = module in ("", UNKNOWN)
        nameless = unnamed >= 0.5 if whole else unnamed >= max(0.05, 0.15 * share)
        if nameless and other_share >= 0.02 and other_unnamed / other_share < unnamed / share / 10:
            raise _refusal(
                f"{unnamed:.0%} of {side} has no symbols{'' if whole else f' in {module}'}, "
                "where the other has them",
                f"Name its frames with `profremote symbolize`, or record {side} with debuginfo.",
            )
