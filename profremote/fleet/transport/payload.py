"""The bundle in the form that starts soonest on a host, kept ready in the user's cache folder.

Bytecode is only ever compiled here: what one host made must not run as root on another.
"""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import io
import itertools
import marshal
import threading
from collections.abc import Callable

from profremote.fleet import cache

# Bytecode is twice as large. In a big fleet the hosts compile side by side, but share our uplink.
_MOST_SENT_COMPILED = 32
_MAGIC = importlib.util.MAGIC_NUMBER
_VALID_WITHOUT_SOURCE = (1).to_bytes(4, "little") + bytes(8)  # PEP 552
_READ_AS_TEXT = ("__main__.py", "profremote/recorder/workload/keeper.py")
_lock = threading.Lock()
_sent_compiled = itertools.count()


def payload_for(magic: object, others: int = 0) -> bytes:
    """`magic` is the hexadecimal `MAGIC_NUMBER` of the host's Python.

    `others` is the number of hosts that other processes send to.
    """
    with _lock:
        if magic == _MAGIC.hex() and others + next(_sent_compiled) < _MOST_SENT_COMPILED:
            return _cached(f"bytecode{_MAGIC.hex()}", _bytecode)
        return _cached("source", _source)


def _source() -> bytes:
    from profremote import bundle

    return bundle.build()


def _bytecode() -> bytes:
    import zipfile

    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(_source())) as sources,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name in sources.namelist():
            if name.endswith(".py") and name not in _READ_AS_TEXT:
                loader = importlib.machinery.SourceFileLoader(
                    name, str(cache.PACKAGE.parent / name)
                )
                code = marshal.dumps(loader.get_code(name))
                archive.writestr(f"{name}c", _MAGIC + _VALID_WITHOUT_SOURCE + code)
            else:
                archive.writestr(name, sources.read(name))
    return buffer.getvalue()


@functools.cache
def _cached(kind: str, build: Callable[[], bytes]) -> bytes:
    if (content := cache.load("recorder", kind)) is None:
        cache.save("recorder", kind, content := build(), keep=4)
    return content
