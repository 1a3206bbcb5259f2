"""Takes back the names that perf found in files which may not be the recorded ones.

perf checks a file against its build-id where the data has one. Otherwise it reads whatever lies
at the same path on this machine, and this machine's kernel.
"""

from __future__ import annotations

import fcntl
import os
import re
import stat
import struct
from collections import defaultdict
from collections.abc import Collection, Iterable

from profremote.contract.findings import of_files
from profremote.profile.model import JIT, KERNEL, KERNEL_RELEASE, Module, Profile, Recording
from profremote.profile.readers.renaming import rename_frames
from profremote.text import listed

_MAPPING = re.compile(r"(?:<(\w+)>|\w+:\w+ (\d+) (\d+))?\]: \S+ (.*)")
_GET_GENERATION = 0x80087601  # FS_IOC_GETVERSION
_KERNEL_IMAGE = "[kernel.kallsyms]"
_MOST_UNCHECKED = 0.05


def withdraw_unchecked_names(
    profile: Profile, with_build_ids: Collection[str], mappings: Iterable[str], not_after: float
) -> None:
    """`mappings` are the ends of perf's lines about them, and `not_after` the recording's time."""
    checked = set(with_build_ids)
    inodes: dict[str, set[tuple[int, int]]] = defaultdict(set)
    for found in filter(None, map(_MAPPING.search, mappings)):
        path = _KERNEL_IMAGE if found[4].startswith(_KERNEL_IMAGE) else found[4]
        if (found[1] or "").strip("0"):
            checked.add(path)
        else:
            inodes[path].add((int(found[2] or 0), int(found[3] or 0)))
    (recording,) = profile.recordings
    here = _was_made_here(recording)

    def is_known(module: Module) -> bool:
        if module.path in checked:
            return True
        if module.kind == KERNEL:  # perf calls the image by the path of a vmlinux that it found.
            return here or (_KERNEL_IMAGE in checked and "vmlinu" in module.name) or _has_id(module)
        if module.kind == JIT or not module.path.startswith("/"):
            return here
        if recording.host not in ("", os.uname().nodename) or module.deleted:
            return False
        seen = inodes.get(module.path) or {(0, 0)}
        return all(
            (inode or here) and _is_as_it_was(module.path, inode, generation, not_after)
            for inode, generation in seen
        )

    def _has_id(module: Module) -> bool:
        """perf calls a kernel module `[name]`, and lists its build-id under its path."""
        name = module.path.strip("[]")
        return any(re.sub(r".*/|\.ko.*", "", path).replace("-", "_") == name for path in checked)

    named = {frame.module for frame in profile.frames if frame.function}
    unknown = {number for number in named if not is_known(profile.modules[number])}
    if not unknown:
        return
    frames, weights = profile.frames, profile.samples.weights[0]
    rows = zip(profile.samples.stack, weights, strict=True)
    touched = [any(frames[one].module in unknown for one in stack) for stack in profile.stacks]
    share = sum(weight for stack, weight in rows if touched[stack]) / (sum(weights) or 1)
    rename_frames(profile, lambda frame: "" if frame.module in unknown else frame.function)
    modules = listed(sorted(profile.modules[number].name for number in unknown), 3)
    finding = of_files.UNCHECKED_BINARIES(modules=modules, worse=share > _MOST_UNCHECKED)
    profile.verdict.findings.append(finding)


def _was_made_here(recording: Recording) -> bool:
    system = os.uname()
    return (recording.host, recording.details.get(KERNEL_RELEASE)) == (
        system.nodename,
        system.release,
    )


def _is_as_it_was(path: str, inode: int, generation: int, not_after: float) -> bool:
    """A new file may get the old one's inode, but not its generation."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    if not stat.S_ISREG(status.st_mode) or inode not in (0, status.st_ino):
        return False
    return status.st_ctime <= not_after and (not generation or _generation(path) in (0, generation))


def _generation(path: str) -> int:
    try:
        with open(path, "rb") as file:
            return int(struct.unpack("I4x", fcntl.ioctl(file, _GET_GENERATION, bytes(8)))[0])
    except OSError:  # Not every file system tells it.
        return 0
