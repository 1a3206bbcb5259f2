"""Why a build has no debug package, and what to do about it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from profremote.contract.wording import worded
from profremote.packages.managers.base import Manager, Package, Unavailable
from profremote.text import name_some

OTHER_WAYS = worded("Use {--debuginfo-from DIR} or {--debuginfod-urls}")
_BY_HAND = worded("Or send what `profremote doctor` lists with {--debuginfo-from DIR}.")


def not_offered(manager: Manager, owner: Package, offers: Sequence[Package]) -> Unavailable:
    if hidden := manager.excluded.get(owner):
        return Unavailable(
            f"The archives have {hidden}, but the host's dnf settings exclude it.",
            "Narrow `exclude` in dnf.conf or in the repository's file, and run "
            "`profremote provision`. " + _BY_HAND,
        )
    if trouble := manager.archive_trouble:
        check = "Check the host's network and archives (for apt: profremote_debug_archive). "
        if re.search("(?i)signature verification|GPG key", trouble):
            check = "Check that `gpgkey` in the repository's file names the key that signs it. "
        return Unavailable(
            f"An archive cannot be read ({trouble}).", check + _BY_HAND, code="archive_unreachable"
        )
    if offers:
        return Unavailable(
            f"{owner} is installed, but the archives have only {name_some(offers)}.",
            OTHER_WAYS + f", or upgrade {owner.name} at a time of your choosing.",
            code="other_version",
        )
    if manager.lacks_debug_archive:
        return Unavailable(
            f"The host names no debug repository, and its others have nothing for {owner}.",
            "Add one with `debug` in its id, which may stay disabled, and run "
            "`profremote provision`. " + _BY_HAND,
            code="not_offered",
        )
    return Unavailable(
        f"The archives have no debug package for {owner}.", OTHER_WAYS + ".", code="not_offered"
    )


def no_owner() -> Unavailable:
    return Unavailable(
        "No installed package owns the file that is running.",
        OTHER_WAYS + ". If it was upgraded since the process started, a restart cures this too.",
        code="not_packaged",
    )


def in_container() -> Unavailable:
    return Unavailable(
        "The host's packages are not installed for a container's files.",
        OTHER_WAYS + ", or add the debug packages to the image.",
        code="in_container",
    )


def other_build() -> Unavailable:
    return Unavailable(
        "Its debug package is installed, but holds no file with this build-id.",
        "The file was probably rebuilt or replaced. " + OTHER_WAYS + ".",
        code="other_build",
    )
