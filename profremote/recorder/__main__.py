"""The bundle's command line on a host: `python bundle.zip VERB ARGUMENTS`.

serve [LOGIN]               answer a controller on standard input and output
start|wait|stop FOLDER      a play's job; see detached/verbs.py
schedule fire NAME          what a timer runs
schedule serve LOGIN        the same as serve
job WORK_DIR                give a job a folder with this bundle in it, and start it there
provision                   answer a role's request for packages, on standard input
order LOGIN_UID             likewise, for a schedule

Each verb imports only what it needs, since a host may have to compile each module.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable

from profremote.errors import ExitStatus, ProfremoteError
from profremote.profile.bulk import collect_seldom
from profremote.system.bytecode import take_over_imports

_BUNDLE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


def _serve(login: str = "") -> int:
    from profremote.recorder import server

    if not login:
        return server.serve_child()
    server.serve(json.loads(login))
    return 0


def _start(folder: str) -> int:
    from profremote.recorder.detached.verbs import start

    return start(folder)


def _wait(folder: str) -> int:
    from profremote.recorder.detached.verbs import wait

    return wait(folder)


def _stop(folder: str) -> int:
    from profremote.recorder.detached.verbs import stop

    return stop(folder)


def _schedule(*words: str) -> int:
    if len(words) != 2 or words[0] not in ("fire", "serve"):
        print(__doc__, file=sys.stderr)
        return ExitStatus.USAGE
    if words[0] == "serve":
        return _serve(words[1])
    from profremote.recorder.schedule.job import Job

    try:
        return Job(words[1]).run()
    except ProfremoteError as error:
        print(error.message, error.fix, file=sys.stderr)
        return error.exit_status


def _job(work_dir: str) -> int:
    import shutil
    import tempfile

    from profremote.recorder.detached.verbs import start

    # A pipe that a login script has left open would keep the session from ending.
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if descriptor > 2 and os.get_inheritable(descriptor):
                os.close(descriptor)
    folder = ""
    try:
        folder = tempfile.mkdtemp(prefix="profremote-play-", dir=work_dir)
        start(folder, shutil.copyfile(_BUNDLE, f"{folder}/bundle.zip"))
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        print(json.dumps({"failure": str(error)}))
    return 0


def _provision() -> int:
    from profremote.contract.wording import packed
    from profremote.recorder.provisioning.request import answer

    print(json.dumps(packed(answer(json.load(sys.stdin)))))
    return 0


def _order(login_uid: str) -> int:
    import base64

    from profremote.contract.wording import packed
    from profremote.recorder.schedule.request import answer_play

    with open(_BUNDLE, "rb") as bundle:
        order = json.load(sys.stdin) | {"bundle": base64.b64encode(bundle.read()).decode()}
    print(json.dumps(packed(answer_play(order, int(login_uid)))))
    return 0


_VERBS: dict[str, Callable[..., int]] = {
    "serve": _serve,
    "start": _start,
    "wait": _wait,
    "stop": _stop,
    "schedule": _schedule,
    "job": _job,
    "provision": _provision,
    "order": _order,
}


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in _VERBS:
        print(f"usage: python bundle.zip {'|'.join(_VERBS)} ...", file=sys.stderr)
        return 2
    collect_seldom()
    take_over_imports()
    return _VERBS[arguments[0]](*arguments[1:])
