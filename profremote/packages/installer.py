"""The rules for every installation: simulate first, disturb nothing, ask, and keep the ledger."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from profremote.contract.findings import Finding, of_symbols
from profremote.contract.wording import worded
from profremote.errors import ProfremoteError
from profremote.packages import ledger
from profremote.packages.managers.base import Manager, Package, Plan, Unavailable
from profremote.text import name_some
from profremote.units import MB, format_size

MAX_UNASKED_HOSTS = 10
MAX_UNASKED_BYTES = 500 * MB
DISK_RESERVE = 256 * MB
_MAX_VERSIONS_TRIED = 6


class NeedsConsent(ProfremoteError):
    default_code = "needs_consent"


@dataclass
class Outcome:
    """What was done; in check mode, what would be."""

    installed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    disk_bytes: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    """For the role's next step."""

    def warn(self, error: ProfremoteError) -> None:
        self.warnings.append(of_symbols.note(error.code, error.message, error.fix))


@dataclass
class Rules:
    check: bool = False
    confirmed: bool = False
    host_count: int = 1

    def require_consent(self, what: str, size: int) -> None:
        if self.confirmed or self.check:
            return
        fix = worded("Agree with {--yes}.")
        if size > MAX_UNASKED_BYTES:
            raise NeedsConsent(
                f"Installing {what} takes {format_size(size)}, and needs a yes.", fix
            )
        if self.host_count > MAX_UNASKED_HOSTS:
            raise NeedsConsent(f"Installing {what} on {self.host_count} hosts needs a yes.", fix)


class Installer:
    def __init__(self, manager: Manager, rules: Rules, outcome: Outcome) -> None:
        self.manager = manager
        self.rules = rules
        self.outcome = outcome

    def require_root(self) -> None:
        if os.geteuid() != 0:
            raise ProfremoteError(
                "Installing and removing packages needs root.",
                worded(
                    "Leave out {--no-become}, or have an administrator run `profremote provision`."
                ),
                code="needs_root",
            )

    def harmless_plan(self, packages: Sequence[Package]) -> Plan:
        """It may replace our own debug packages, which stay behind when a service is upgraded."""
        plan = self.manager.simulate(packages)
        if not plan.disturbed:
            return plan
        ours = ledger.load()
        stale = [package for package in plan.replacements if package.is_debug]
        theirs = {package.name for package in stale if package.key not in ours}
        touched = {name.partition(":")[0] for name in plan.disturbed}
        others = touched - {package.name for package in stale}
        if not others and not theirs:
            return plan
        names = name_some(sorted(others | theirs))
        fix = "Bring those packages up to date at a time of your choosing, then try again."
        if not others:  # An upgrade passes them by, as their repositories are disabled.
            fix = f"Remove {names}, left from another version, then run `profremote provision`."
        raise Unavailable(
            f"Installing {name_some(packages)} would upgrade, remove or reconfigure "
            f"{names}, and profremote never touches what others installed.",
            fix,
            code="would_upgrade",
        )

    def install_by_name(self, name: str) -> None:
        """The newest version that disturbs nothing."""
        versions = self.manager.versions(name)
        if not versions:
            trouble = self.manager.archive_trouble
            if trouble:
                raise Unavailable(
                    f"The package {name} was not found, and an archive cannot be read: {trouble}.",
                    "Check the host's package sources and its network.",
                    code="archive_unreachable",
                )
            raise Unavailable(f"The host's archives offer no package {name}.", code="not_offered")
        refusals = []
        for package in versions[:_MAX_VERSIONS_TRIED]:
            try:
                plan = self.harmless_plan([package])
            except Unavailable as refusal:
                refusals.append(refusal)
            else:
                return self.install([package], plan)
        raise refusals[0]

    def install(self, packages: Sequence[Package], plan: Plan) -> None:
        self.admit(name_some(packages), plan, Path("/usr/lib/debug"))
        added = [*plan.new, *plan.replacements]
        failure = ""
        if not self.rules.check:
            added, failure = self._install(packages, plan)
        self.outcome.installed += map(str, added)
        self.outcome.disk_bytes += plan.installed_bytes if added else 0
        if failure:
            raise Unavailable(
                f"Installing {name_some(packages)} failed: {failure}.",
                "Check the host's package manager and archives, then run `profremote provision`.",
                code="install_failed",
            )

    def admit(self, what: str, plan: Plan, destination: Path) -> None:
        """Raises unless there is room for the plan, and consent where that is needed."""
        require_room(
            what,
            [
                (self.manager.download_folder, plan.download_bytes),
                (destination, plan.installed_bytes),
            ],
        )
        size = max(plan.download_bytes, plan.installed_bytes)
        self.rules.require_consent(what, self.outcome.disk_bytes + size)

    def _install(self, packages: Sequence[Package], plan: Plan) -> tuple[list[Package], str]:
        database = self.manager.database
        before = database.installed()
        earlier = ledger.load()
        planned = {package.key for package in plan.new} - before.keys()
        ledger.save(earlier | planned)  # First, so that a crash loses track of nothing.
        output = self.manager.install(packages, plan)
        planned |= {package.key for package in plan.replacements}
        added = [
            package
            for key, package in database.installed().items()
            # dnf imports a repository's signing key on its first use.
            if package != before.get(key) and (key in planned or package.name == "gpg-pubkey")
        ]
        ledger.save(earlier | {package.key for package in added})
        complete = planned <= {package.key for package in added}
        return added, "" if complete else output.complaint or "the packages are not there"


def require_room(what: str, needs: Sequence[tuple[Path, int]]) -> None:
    """Places on one file system share its room."""
    places = [(existing_part(place), size) for place, size in needs]
    for place, _ in places:
        needed = sum(size for other, size in places if other.stat().st_dev == place.stat().st_dev)
        require_free(what, needed, shutil.disk_usage(place).free, str(place))


def require_free(what: str, needed: int, free: int, place: str) -> None:
    if needed and needed + DISK_RESERVE > free:
        raise Unavailable(
            f"Installing {what} needs {format_size(needed)} in {place}, which has "
            f"{format_size(free)} free; {format_size(DISK_RESERVE)} are always left to the host.",
            "Free some disk space, or name the frames elsewhere with `profremote symbolize`.",
            code="disk_full",
        )


def existing_part(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.exists(place))
