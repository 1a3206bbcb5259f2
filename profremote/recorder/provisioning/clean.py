"""Removes what we added: the schedules, the ledger's packages, and the cache of debug files."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from profremote.errors import ProfremoteError
from profremote.packages import ledger
from profremote.packages.installer import Installer
from profremote.packages.managers.base import Database, Package
from profremote.recorder.schedule.manage import remove_all
from profremote.symbols.debug_files import cache_folder
from profremote.text import name_some


def clean(installer: Installer) -> None:
    outcome, check = installer.outcome, installer.rules.check
    outcome.removed += remove_all(check)  # First, since they need the profiler.
    cache = cache_folder().parent
    if os.path.exists(cache):
        if not check:
            _remove_cache(cache)
        outcome.removed.append(str(cache))
    keys = ledger.load()
    if not keys:
        return
    installer.require_root()
    database = installer.manager.database
    ours = [package for key, package in sorted(database.installed().items()) if key in keys]
    going = removable(ours, database)
    if kept := [package for package in ours if package not in going]:
        message = f"Kept {name_some(kept)}, which packages that were installed later need."
        fix = "Run `profremote clean` again once those are gone."
        outcome.warn(ProfremoteError(message, fix, code="still_needed"))
    if check:
        outcome.removed += map(str, going)
        return
    output = database.remove(going) if going else None
    left = database.installed().keys() & keys
    ledger.save(left)
    outcome.removed += (str(package) for package in going if package.key not in left)
    if output and output.status:
        raise ProfremoteError(
            f"Removing {name_some(going)} failed: {output.complaint}.",
            "Put the package manager right, then run `profremote clean` again.",
            code="remove_failed",
        )


def _remove_cache(cache: Path) -> None:
    try:
        shutil.rmtree(cache)
    except OSError as error:
        raise ProfremoteError(
            f"Cannot remove {cache}: {error.strerror or error}.",
            "Run `profremote clean` again once it is writable, and no run uses it.",
            code="remove_failed",
        ) from None


def removable(packages: Sequence[Package], database: Database) -> list[Package]:
    """All but those that somebody else's packages need, directly or through one another."""
    going = list(packages)
    while going and (needed := database.needed_by_others(going)):
        going = [package for package in going if package not in needed]
    return going
