"""Which hosts have which function, for the fleet page's filter."""

from __future__ import annotations

import base64
import json
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from operator import sub

from profremote.text import printable


class HostsByFunction:
    def __init__(self) -> None:
        self._hosts: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))

    def add(self, host_number: int, names: Iterable[str]) -> None:
        for name in names:
            self._hosts[name].append(host_number)

    def packed(self) -> str:
        """Base64 of zlib of JSON lines: a name, and the steps between its hosts' numbers."""
        packer, parts = zlib.compressobj(4), []
        for name in sorted(self._hosts):
            hosts = sorted(self._hosts[name])
            row = [printable(name), list(map(sub, hosts, chain([0], hosts)))]
            parts.append(packer.compress(json.dumps(row, separators=(",", ":")).encode() + b"\n"))
        return base64.b64encode(b"".join([*parts, packer.flush()])).decode()
