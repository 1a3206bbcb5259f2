"""The bundle's loader: takes it from the cache or standard input, and runs one of its verbs."""

from __future__ import annotations

import gc
import os
import sys

TYPE_CHECKING = False  # Importing typing would keep the controller waiting.
if TYPE_CHECKING:
    from typing import Any


def main(settings: dict[str, Any]) -> None:
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("profremote")
    else:  # A Python that was built for a glibc older than 2.27.
        import tempfile

        descriptor, path = tempfile.mkstemp()
        os.unlink(path)
    with open(descriptor, "wb", closefd=False) as bundle:
        bundle.write(_bundle(settings))
    sys.path.insert(0, f"/proc/self/fd/{descriptor}")
    from profremote.recorder.__main__ import main as run_verb

    status = run_verb(settings["arguments"])
    gc.freeze()  # The controller waits for our exit, which collecting garbage would only delay.
    sys.exit(status)


def _bundle(settings: dict[str, Any]) -> bytes:
    size = settings["bundle_size"]
    if not (path := settings.get("kept_at")):
        return sys.stdin.buffer.read(size)
    import hashlib

    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            kept = file.read(size) or b""
    except OSError:
        kept = b""
    is_whole = hashlib.sha256(kept).hexdigest() == os.path.basename(path)
    print(f"\n{settings['marker']} has_bundle {is_whole:d}", flush=True)
    # Either way we wait for an answer, so that the recorder's words do not come with that line.
    answer = sys.stdin.buffer.read(1 if is_whole else size)
    return kept if is_whole else answer
