"""Sends scheduled results to a Pyroscope server, through its `POST /ingest`."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import http.client
import json
import math
import os
import re
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from profremote import __version__
from profremote.contract.summary import target_name
from profremote.errors import ProfremoteError, UsageError
from profremote.fleet.schedules.history import HostHistory, load_summary
from profremote.profile import store
from profremote.profile.atomic import write_atomically
from profremote.profile.filters import without_idle
from profremote.profile.verdict import UNUSABLE
from profremote.units import NS_PER_SECOND

FORMAT_VERSION = 1
RECEIPTS = "pushed.json"
_TIMEOUT_SECONDS = 60
# What is wrong is the profile itself, such as its age, so sending it again would not help.
_FINAL_REFUSALS = (400, 413, 422)
_TOO_OLD = "outside of ingestion window"
# By its words for a limit that was set below the default: the flag that raises it.
_LIMITS = {
    "samples count limit": "-validation.max-profile-stacktrace-samples",
    "the size limit": "-validation.max-profile-size-bytes",
    "maximum allowed size": "-validation.max-profile-size-bytes",
    "body too large": "-distributor.ingestion-body-limit-mb",
}
_TOO_FAST = 429
_PAUSES_SECONDS = (0.5, 1, 2)  # By default its allowance refills in half a second.
_FIXES = {
    401: "Set PROFREMOTE_PUSH_USER and PROFREMOTE_PUSH_PASSWORD, or PROFREMOTE_PUSH_TENANT.",
    403: "Check PROFREMOTE_PUSH_USER, PROFREMOTE_PUSH_PASSWORD and PROFREMOTE_PUSH_TENANT.",
    _TOO_FAST: "Raise Pyroscope's -distributor.ingestion-rate-limit-mb and "
    "-distributor.ingestion-burst-size-mb. The next fetch with --push sends what is left.",
    404: "Give the server's base address, such as http://pyroscope:4040.",
}
_AGAIN = "The next fetch with --push sends what is left."
_PARTLY = "The server has only a part of this run, and so shows too little for that time."


@dataclass
class Pushed:
    count: int = 0
    errors: list[tuple[str, ProfremoteError]] = field(default_factory=list)
    """By host."""


class _Refused(ProfremoteError):
    default_code = "push_refused"


class _OverLimit(ProfremoteError):
    """Other runs may pass, and this one once the limit is raised."""

    default_code = "push_refused"


@dataclass
class _Receipts:
    """A run's pushed.json. Its tables are by the server's address."""

    path: Path
    servers: dict[str, str] = field(default_factory=dict)
    parts: dict[str, int] = field(default_factory=dict)
    """How many a server has had of a run that is not yet whole there."""
    digests: dict[str, str] = field(default_factory=dict)
    """Of all the parts of which those were the first."""

    @classmethod
    def of(cls, run: Path) -> _Receipts:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            stored = json.loads((run / RECEIPTS).read_bytes())
            parts = {address: int(count) for address, count in stored.get("parts", {}).items()}
            digests = dict(stored.get("digests", {}))
            return cls(run / RECEIPTS, dict(stored["servers"]), parts, digests)
        return cls(run / RECEIPTS)

    def save(self) -> None:
        stored = {"format_version": FORMAT_VERSION, "servers": self.servers}
        parts = {one: count for one, count in self.parts.items() if one not in self.servers}
        digests = {one: digest for one, digest in self.digests.items() if one in parts}
        text = json.dumps({**stored, "parts": parts, "digests": digests} if parts else stored)
        write_atomically(self.path, text.encode() + b"\n")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would turn the POST into a GET, and take the password along."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Pyroscope:
    def __init__(self, address: str) -> None:
        try:
            parts = urllib.parse.urlsplit(address)
            plain = re.fullmatch("[!-~]+", address) and not (parts.query or parts.fragment)
            valid = (
                plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            )
        except ValueError:
            valid = False
        if not valid:
            raise UsageError("--push: expected an address such as http://pyroscope:4040.")
        if "@" in parts.netloc:
            raise UsageError(
                "--push: a password on the command line is visible to other users.",
                "Set PROFREMOTE_PUSH_USER and PROFREMOTE_PUSH_PASSWORD instead.",
            )
        self.address = address.rstrip("/").removesuffix("/ingest")
        self._headers = _headers()
        self._opener = urllib.request.build_opener(_NoRedirects)

    def push(self, histories: Iterable[HostHistory]) -> Pushed:
        """Each run that this server has not had. Stops when the server itself is the trouble."""
        pushed = Pushed()
        for history in histories:
            for run in history.runs():
                receipts = _Receipts.of(run)
                if self.address in receipts.servers:
                    continue
                try:
                    outcome = self._push_run(history, run, receipts)
                except _Refused as error:
                    outcome = "refused"
                    if self.address in receipts.parts:
                        error = _Refused(f"{error.message.rstrip('.')}. {_PARTLY}", error.fix)
                    pushed.errors.append((history.host, error))
                except _OverLimit as error:
                    pushed.errors.append((history.host, error))
                    continue
                except ProfremoteError as error:
                    pushed.errors.append((history.host, error))
                    return pushed
                pushed.count += outcome == "sent"
                receipts.servers[self.address] = outcome
                receipts.save()
        return pushed

    def _push_run(self, history: HostHistory, run: Path, receipts: _Receipts) -> str:
        from profremote.fleet.schedules.push_parts import pprof_parts  # protobuf is slow to import.

        try:
            summary, profile = load_summary(run), without_idle(store.load(run / store.FILE_NAME))
            started = datetime.fromisoformat(summary["started"]).timestamp()
        except (OSError, ValueError, ProfremoteError):
            raise _Refused(f"{run} is damaged, and was not pushed.") from None
        if not profile.sample_count or profile.verdict.grade == UNUSABLE:
            return "unusable"
        service = _word(re.split("[:, ]", target_name(summary))[0])
        query = {
            "name": f"{service}{{host={_word(history.host)},schedule={_word(history.schedule)}}}",
            "from": int(started),
            "until": math.ceil(started + summary["elapsed_ns"] / NS_PER_SECOND),
            "format": "pprof",
            "spyName": "profremote",
        }
        parts = pprof_parts(profile, int(started) * NS_PER_SECOND)
        digest = hashlib.sha256(b"".join(parts)).hexdigest()
        if receipts.digests.setdefault(self.address, digest) != digest:
            # Its samples now fall into other parts: some would count twice, and some not at all.
            raise _Refused(f"{run} has changed since its first part was pushed.")
        for number in range(receipts.parts.get(self.address, 0), len(parts)):
            self._post(urllib.parse.urlencode(query), parts[number])
            if number + 1 < len(parts):  # A part that was sent twice would count twice.
                receipts.parts[self.address] = number + 1
                receipts.save()
        return "sent"

    def _post(self, query: str, body: bytes, pauses: Sequence[float] = _PAUSES_SECONDS) -> None:
        request = urllib.request.Request(f"{self.address}/ingest?{query}", body, self._headers)
        try:
            self._opener.open(request, timeout=_TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            said = error.reason
            with error, contextlib.suppress(OSError, http.client.HTTPException):
                said = " ".join(error.read(600).decode(errors="replace").split()) or said
            if error.code == _TOO_FAST and pauses:
                time.sleep(pauses[0])
                return self._post(query, body, pauses[1:])
            message = f"{self.address} answered {error.code}: {said}"
            if error.code in _FINAL_REFUSALS:
                raise _refusal(message, error.code) from None
            fix = "Give the address that it redirects to." if error.code < 400 else _AGAIN
            raise ProfremoteError(
                message, _FIXES.get(error.code, fix), code="push_failed"
            ) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            message = f"Cannot push to {self.address}: {getattr(cause, 'strerror', None) or cause}."
            raise ProfremoteError(message, _AGAIN, code="push_failed") from None


def _refusal(message: str, status: int) -> ProfremoteError:
    if _TOO_OLD in message:
        return _Refused(
            message,
            "Pyroscope takes profiles up to an hour old, unless its -validation.reject-older-than "
            "is raised, and none from a host whose clock is far ahead. This one is not sent again.",
        )
    if flag := next((flag for words, flag in _LIMITS.items() if words in message), None):
        return _OverLimit(message, f"Raise Pyroscope's {flag}. {_AGAIN}")
    if status == http.HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return _OverLimit(message, f"Let the proxy before Pyroscope pass bodies of 2 MB. {_AGAIN}")
    return _Refused(message, f"This one is not sent again, unless you delete its {RECEIPTS}.")


def _headers() -> dict[str, str]:
    headers = {
        "Content-Type": "application/octet-stream",
        "User-Agent": f"profremote/{__version__}",
    }
    user, password, tenant = (
        os.environ.get(f"PROFREMOTE_PUSH_{name}", "").strip("\r\n")
        for name in ("USER", "PASSWORD", "TENANT")
    )
    if user or password:
        pair = base64.b64encode(os.fsencode(f"{user}:{password}")).decode()
        headers["Authorization"] = f"Basic {pair}"
    if tenant:
        if not re.fullmatch("[!-~]+", tenant):
            raise UsageError("PROFREMOTE_PUSH_TENANT must be one word of ASCII.")
        headers["X-Scope-OrgID"] = tenant
    return headers


def _word(text: str) -> str:
    """Braces, commas and `=` would end it in Pyroscope's notation for a name."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", text) or "unknown"
