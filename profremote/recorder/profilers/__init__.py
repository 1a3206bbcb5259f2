"""The profilers: a package for each name in `contract.profilers`, with a `profiler.PROFILER`.

May import `checks` and below. Only the one that a run uses is loaded.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from profremote.recorder.profilers.base import Profiler


def profiler_class(name: str) -> type[Profiler]:
    package = f"{__name__}.{name.replace('-', '_')}"
    found: type[Profiler] = importlib.import_module(f"{package}.profiler").PROFILER
    return found
