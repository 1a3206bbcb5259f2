"""Puts the rules' claims in order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Callable

from profremote.contract.summary import Conclusion
from profremote.profile.diagnosis.code import code_claims
from profremote.profile.diagnosis.evidence import NOTABLE, Claim, Shares, shares_of
from profremote.profile.diagnosis.growth import growth_claims
from profremote.profile.diagnosis.machine import figures_of, machine_claims
from profremote.profile.diagnosis.queries import query_claims
from profremote.profile.diagnosis.waits import wait_claims
from profremote.profile.model import Profile
from profremote.text import plural

RULES: tuple[Callable[[Profile, Shares], Iterable[Claim]], ...] = (
    growth_claims,
    machine_claims,
    query_claims,
    wait_claims,
    code_claims,
)

NOTHING = "nothing_stands_out"

_MOST = 3
_NEAR_TIE = 0.15
_IDLE_CPUS = 0.02


def conclude(profile: Profile) -> list[Conclusion]:
    """For the profile of one recording."""
    shares = shares_of(profile)
    claims = [claim for rule in RULES for claim in rule(profile, shares) if claim.share >= NOTABLE]
    explained = {code for claim in claims for code in claim.explains}
    ranked = in_order([one for one in claims if one.code not in explained])
    return [claim.told() for claim in ranked[:_MOST] or _nothing(profile, shares)]


def in_order(claims: Sequence[Claim]) -> list[Claim]:
    """By share, but a claim moves up to just before one that it `precedes` and nearly equals."""

    def rank(claim: Claim) -> tuple[float, bool, float]:
        passed = [
            other.share
            for other in claims
            if other.code in claim.precedes and 0 <= other.share - claim.share <= _NEAR_TIE
        ]
        return max(passed, default=claim.share), bool(passed), claim.share

    return sorted(claims, key=rank, reverse=True)


def _nothing(profile: Profile, shares: Shares) -> list[Claim]:
    """Only where there was enough to look at."""
    if not (figures := figures_of(profile)):
        return []
    machine, own = figures.machine, figures["target.cpus"]
    evidence = f"The machine's {plural(machine['cpus'], 'CPU')}: {figures.busy:.0f}% busy."
    if not machine["whole_host"]:
        waited = f", and waited for {1 - shares.running:.0%} of its time at work"
        is_known = "threads" in profile.recordings[0].observed and any(shares)
        evidence = f"The target used {own:.2f} CPUs{waited * is_known}. {evidence}"
    if figures.disk:
        evidence += f" {figures.about_disk()}"
    if own < _IDLE_CPUS:
        statement, step = "Nothing stands out: it was nearly idle.", "Record while it is slow."
    else:
        statement = "Nothing stands out."
        step = (
            "If it was slow meanwhile, look at the hot paths, and at its clients and their network."
        )
    return [Claim(NOTHING, 0, statement, evidence, step)]
