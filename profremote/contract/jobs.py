"""What a play is told of a job that no longer answers."""

from __future__ import annotations

from typing import Any

from profremote.errors import ProfremoteError

GONE = ProfremoteError(
    "The recorder was stopped on the host, or gave up a play that had been silent for too long.",
    "Collect what it recorded with `profremote fetch`. If the play's other tasks take long, "
    "raise profremote_patience.",
    code="abandoned",
)
KILLED = ProfremoteError(
    "The recorder was killed.",
    "Look in the host's kernel log for a lack of memory, and collect what it recorded with "
    "`profremote fetch`.",
    code="connection_lost",
)


def last_answer(error: ProfremoteError) -> dict[str, Any]:
    return {"stage": "released", "round": 0, "settled": True, "error": error.to_json()}
