"""A digest that its host has made, on its way to the controller. It is never stored.

It travels as zlib of two lines of JSON: the figures, and the overview as a stored profile.
"""

from __future__ import annotations

import io
import json
import math
import sys
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from profremote.errors import ProfremoteError
from profremote.profile import store
from profremote.profile.bulk import collection_paused
from profremote.profile.digest.reading import Digest, Reading, read
from profremote.profile.digest.shares import FunctionKey, Shares
from profremote.profile.functions import NamedCaller
from profremote.profile.model import Profile, Table
from profremote.units import MB

# Both unpacked. What is larger is left to the controller, so that a host needs little memory.
_MOST_READ_BYTES = 8 * MB
MOST_SENT_BYTES = 4 * MB
_WHOLE = 1.000001  # A sum of shares is rounded.
_MOST_SAMPLES = 1e30


@collection_paused()
def made_for_sending(folder: Path, hosts: int) -> bytes:
    """Of the profile in `folder`, for a page of that many hosts. Empty if there is none."""
    reading = read(folder, _MOST_READ_BYTES, "", hosts)
    if not (reading and reading.digest):
        return b""
    shares, overview, has_kernel_time = reading.digest
    figures = {
        **shares._asdict(),
        "exclusive": _columns(shares.exclusive),
        "inclusive": _columns(shares.inclusive),
        "callers": list(shares.callers.items()),
        "functions": sorted(reading.functions),
        "has_kernel_time": has_kernel_time,
    }
    lines = (json.dumps(one, separators=(",", ":")) for one in (figures, store.to_json(overview)))
    text = "\n".join(lines).encode()
    return zlib.compress(text, 1) if len(text) <= MOST_SENT_BYTES else b""


def received(sent: bytes, host: str) -> Reading | None:
    """None unless the page can rely on all of it. It speaks for `host` alone, whatever it says."""
    try:
        unpacker = zlib.decompressobj()
        text = unpacker.decompress(sent, MOST_SENT_BYTES + 1)
        _require(unpacker.eof and len(text) <= MOST_SENT_BYTES)
        first, second = text.split(b"\n")
        figures = json.loads(first)
        overview = _overview(store.read(io.BytesIO(second), host), host)
        digest = Digest(_shares(figures), overview, _flag(figures["has_kernel_time"]))
        return Reading(list(dict.fromkeys(map(sys.intern, figures["functions"]))), digest)
    except (ProfremoteError, zlib.error, RecursionError):
        return None
    except (AttributeError, LookupError, TypeError, ValueError):
        return None


def _overview(sent: Profile, host: str) -> Profile:
    _require(len(sent.metrics) == 1 and any(sent.samples.weights[0]))
    _require(not (sent.calls or sent.callee_weights or sent.sources or sent.disassembly))
    json.dumps([one.to_json() for one in sent.recordings], allow_nan=False)  # As the page will.
    return replace(
        sent,
        labels=Table(one._replace(host=host) for one in sent.labels),
        recordings=[replace(one, host=host) for one in sent.recordings],
    )


def _shares(sent: dict[str, Any]) -> Shares:
    text = sys.intern  # It takes nothing else.
    shares = Shares(
        exclusive=_by_function(*sent["exclusive"]),
        inclusive=_by_function(*sent["inclusive"]),
        by_module={text(key): _number(one, _WHOLE) for key, one in sent["by_module"].items()},
        named={text(key): _flag(one) for key, one in sent["named"].items()},
        samples=_number(sent["samples"], _MOST_SAMPLES),
        builds={text(key): text(one) for key, one in sent["builds"].items()},
        callers={
            _key(key): NamedCaller(text(name), text(module), _number(percent, 100))
            for key, (name, module, percent) in sent["callers"]
        },
    )
    modules = {*sent["exclusive"][1], *sent["inclusive"][1]}
    _require(modules <= shares.by_module.keys() & shares.named.keys())
    _require(shares.samples == 0 or shares.samples * _WHOLE >= 1)
    return shares


def _columns(shares: dict[FunctionKey, float]) -> list[list[Any]]:
    """These are checked far faster than rows."""
    return [[name for name, _ in shares], [module for _, module in shares], list(shares.values())]


def _by_function(names: Any, modules: Any, shares: Any) -> dict[FunctionKey, float]:
    _require(len(names) == len(modules) == len(shares) and set(map(type, shares)) <= {float})
    _require(0 <= min(shares, default=0) <= max(shares, default=0) <= _WHOLE)
    _require(not math.isnan(sum(shares)))
    return dict(zip(zip(map(sys.intern, names), map(sys.intern, modules)), shares))


def _key(sent: Iterable[str]) -> FunctionKey:
    name, module = map(sys.intern, sent)
    return name, module


def _number(sent: Any, most: float) -> float:
    _require(type(sent) in (int, float) and 0 <= sent <= most)
    return float(sent)


def _flag(sent: Any) -> bool:
    _require(type(sent) is bool)
    return bool(sent)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
