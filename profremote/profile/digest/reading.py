"""Makes a digest of a stored profile, on the controller or on the profile's own host."""

from __future__ import annotations

import gzip
import io
import zlib
from pathlib import Path
from typing import NamedTuple

from profremote.errors import ProfremoteError
from profremote.profile import store
from profremote.profile.comparison.kernel_time import has_kernel_time, without_kernel_time
from profremote.profile.digest.overview import by_function, overview
from profremote.profile.digest.shares import Shares, precision
from profremote.profile.model import Profile
from profremote.profile.unnamed import without_offset


class Digest(NamedTuple):
    shares: Shares
    overview: Profile
    has_kernel_time: bool


class Reading(NamedTuple):
    functions: list[str]
    digest: Digest | None
    """None for a profile without weight."""


def read(
    folder: Path, most_bytes: int, host: str, hosts: int, user_space: bool = False
) -> Reading | None:
    """None for a profile that is damaged, or has more than `most_bytes` unpacked."""
    if not (profile := _load(folder / store.FILE_NAME, most_bytes)):
        return None
    if not (profile.metrics and any(profile.samples.weights[0])):
        return Reading([], None)
    profile = without_kernel_time(profile) if user_space else profile
    plain = by_function(profile, host)
    shares = Shares.of(plain, precision(profile))
    digest = Digest(shares, overview(plain, hosts), has_kernel_time(profile))
    return Reading(list(_names_in(plain)), digest)


def _names_in(profile: Profile) -> set[str]:
    """Every function on a stack, and each module's unnamed code as a whole."""
    used = set().union(*map(profile.stacks.values.__getitem__, set(profile.samples.stack)))
    frames = map(profile.frames.values.__getitem__, used)
    names = set(map(profile.function_name, frames))
    return names | {without_offset(name) for name in names if name[0] == "["}


def _load(path: Path, most_bytes: int) -> Profile | None:
    try:
        with gzip.open(path) as file:
            text = file.read(most_bytes + 1)
        return store.read(io.BytesIO(text), str(path)) if len(text) <= most_bytes else None
    except (ProfremoteError, OSError, EOFError, zlib.error, MemoryError):
        return None
