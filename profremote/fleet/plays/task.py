"""One task on one host. All that the steps know of Ansible is here."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from ansible import constants
from ansible.errors import (
    AnsibleActionFail,
    AnsibleAuthenticationFailure,
    AnsibleConnectionFailure,
    AnsibleError,
)
from ansible.plugins.action import ActionBase
from ansible.template import Templar, trust_as_template

from profremote.contract.wording import VARIABLE_PREFIX, for_play, packed, unpacked, worded
from profremote.errors import ProfremoteError, UsageError
from profremote.fleet.transport.bootstrap import LOADER, PYTHON_FLAGS, loader_input
from profremote.fleet.transport.payload import payload_for
from profremote.text import printable

Json = dict[str, Any]
ROLES = Path(__file__).resolve().parents[3] / "roles"
# ansible-playbook's own private folder, which it removes when it ends.
_NOTES = Path(constants.DEFAULT_LOCAL_TMP)
_PAUSES = (0, 1, 3)  # Before each further try of a call whose connection broke.
# Where a user has not set these, Ansible takes them from the task's own connection.
_OF_CONNECTION = ["ansible_host", "ansible_port", "ansible_user", "ansible_connection"]
CommandError = AnsibleActionFail
UnreachableError = AnsibleConnectionFailure


class Task(ActionBase):  # type: ignore[misc]
    """The base of the action plugins. Its ordinary failure is a `ProfremoteError`."""

    ARGUMENTS: ClassVar[Json] = {}
    _templar: Any

    @abstractmethod
    def act(self, arguments: Json) -> Json:
        """The task's result."""

    def run(self, tmp: None = None, task_vars: Json | None = None) -> Json:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        self.host = str(self._variables["inventory_hostname"])
        self.machine = str(self._task.delegate_to or self.host)
        self.check = bool(self._task.check_mode or self._variables["ansible_check_mode"])
        self.keeps_files = bool(constants.DEFAULT_KEEP_REMOTE_FILES)
        try:
            result = self.act(self.validate_argument_spec(self.ARGUMENTS)[1])
        except OSError as error:
            result = {"failed": True, "msg": printable(f"{error.filename}: {error.strerror}.")}
        except ProfremoteError as error:
            result = {"failed": True, "msg": line(error.to_json()), "error": described(error)}
        return dict(json.loads(json.dumps(result)))  # Ansible takes no subclass of `str`.

    def value(self, expression: str, default: Any = None, **names: Any) -> Any:
        """A variable, or an expression of ours over `names`, as plain data."""
        if expression.isidentifier() and expression not in self._variables:
            return default
        as_json = trust_as_template(f"({expression}) | to_json")
        return json.loads(self._templar.evaluate_expression(as_json, local_variables=names))

    def variables(self, options: Iterable[str]) -> Json:
        """Those of the options' variables that are set."""
        names = (VARIABLE_PREFIX + name for name in options)
        return {name: self.value(name) for name in names if name in self._variables}

    def connection_variables(self) -> Json:
        """Those that the inventory leaves open, as this task sees them. None if undefined."""
        unset = self.value("it | reject('in', hostvars[inventory_hostname])", it=_OF_CONNECTION)
        return {name: self.value(name) for name in unset}

    @contextlib.contextmanager
    def seeing(self, hosts_own: Json) -> Iterator[None]:
        """In a delegated task, keeps a user's `{{ ansible_host }}` from meaning the delegate."""
        seen = {name: one for name, one in self._variables.items() if name not in hosts_own}
        seen |= {name: one for name, one in hosts_own.items() if one is not None}
        usual, self._templar = (
            self._templar,
            self._templar.copy_with_new_env(available_variables=seen),
        )
        try:
            yield
        finally:
            self._templar = usual

    def setting(self, name: str, parse: Callable[[Any], Any], default: Any) -> Any:
        """The variable of an option that only plays have."""
        value = self.value(VARIABLE_PREFIX + name)
        try:
            return default if value is None else parse(value)
        except ValueError as error:
            raise UsageError(f"{VARIABLE_PREFIX}{name}: {error}.") from None

    def data(self, path: str, **names: Any) -> Json:
        """A role's YAML file, whose templates see only `names`."""
        content = self._loader.load_from_file(str(ROLES / path), trusted_as_template=True)
        return dict(self._templar.copy_with_new_env(available_variables=names).template(content))

    @property
    def folders(self) -> list[str]:
        """Where a relative workload file is looked for."""
        playbook = self.value("playbook_dir")
        return [os.getcwd(), playbook, f"{playbook}/files"]

    def shell(
        self,
        command: str,
        stdin: bytes | Path = b"",
        *,
        root: bool = False,
        public: bool = False,
        secret: bool = False,
        repeatable: bool = False,
    ) -> str:
        """The command's output. `public` input may be in an argument, and `secret` in no file."""
        command, piped = f"{self._compute_environment_string()} {command}".strip(), None
        if isinstance(stdin, bytes) and public:  # One round trip, with pipelining or without.
            command = f"printf %b {_one_word(stdin)} | {command}"
        elif isinstance(stdin, bytes) and self._can_pipe(insist=secret):
            piped = stdin or None
        elif secret:
            raise ProfremoteError(
                worded("The secrets of {--workload-env} need pipelining, or would go into a file."),
                "Use a connection and a become method that allow it, such as ssh and sudo.",
            )
        elif stdin:
            command += f" < {shlex.quote(self._upload(stdin))}"
        done = self._execute(command, root, piped, _PAUSES if repeatable else ())
        if isinstance(stdin, Path):
            self.cleanup()
        if done["rc"]:
            said = f"{done['stdout']}\n{done['stderr']}".strip().splitlines()
            said = [one for one in said if one.strip() and "onnection to " not in one]
            raise CommandError(printable(" ".join(said[-2:])) or f"Exit status {done['rc']}.")
        return str(done["stdout"])

    def ask(
        self,
        python: str,
        verb: list[str],
        request: Json,
        *,
        kept: str = "",
        magic: object = None,
        **how: bool,
    ) -> Json:
        """Runs a verb of the bundle, which is sent along unless the host has `kept` it there.

        With the `magic` of the host's Python, it may be sent compiled.
        """
        if kept:
            return self.call(python, [kept, *verb], request, b"", **how)
        others = len(self._variables["ansible_play_batch"]) - 1
        first = loader_input(_bundle(magic, others), *verb)
        return self.call(python, ["-c", LOADER, "profremote"], request, first, **how)

    def call(
        self, python: str, words: list[str], request: Json, first: bytes = b"", /, **how: bool
    ) -> Json:
        """Runs Python with these arguments, and `request` after `first` on its input."""
        stdin = first + json.dumps(packed(request)).encode()
        output = self.shell(f"{python} {shlex.join(PYTHON_FLAGS + words)}", stdin, **how)
        return unpacked(last_json(output))

    def fetch(self, source: str, destination: Path) -> None:
        self._connection.fetch_file(source, str(destination))

    @contextlib.contextmanager
    def unlogged(self) -> Iterator[None]:
        """Keeps a command's output from -vvv. A failed connection then gives no cause."""
        context = self._connection._play_context
        before, context.no_log = context.no_log, True
        try:
            yield
        finally:
            context.no_log = before

    def _execute(self, command: str, root: bool, stdin: bytes | None, pauses: Sequence[int]) -> Any:
        try:
            return self._low_level_execute_command(command, sudoable=root, in_data=stdin)
        except AnsibleConnectionFailure as failure:
            if not pauses or isinstance(failure, AnsibleAuthenticationFailure):
                raise
        self._connection.close()
        time.sleep(pauses[0])
        return self._execute(command, root, stdin, pauses[1:])

    def _can_pipe(self, insist: bool) -> bool:
        if insist:
            self._connection._play_context.pipelining = True
            with contextlib.suppress(AnsibleError, KeyError):  # Not each plugin has the option.
                self._connection.set_option("pipelining", True)
        return bool(self._connection.is_pipelining_enabled())

    def _upload(self, content: bytes | Path) -> str:
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        path = str(self._connection._shell.join_path(folder, "input"))
        if isinstance(content, Path):
            self._transfer_file(str(content), path)
        else:
            self._transfer_data(path, content)
        self._fixup_perms2([folder, path], execute=False)
        return path


def warm_up() -> None:
    """In Ansible's main process, so that not each fork builds Jinja's lexer and finds filters."""
    with contextlib.suppress(AnsibleError):
        Templar().evaluate_expression(trust_as_template("[0] | reject('in', []) | d(0) | to_json"))


def recall(kind: str, host: str) -> Json:
    """What an earlier task noted. Each task is a process of its own, so notes are files."""
    try:
        return unpacked(json.loads(_note_path(kind, host).read_bytes()))
    except FileNotFoundError:
        return {}


def note(kind: str, host: str, content: Mapping[str, Any]) -> None:
    _write(_note_path(kind, host), json.dumps(packed(content)).encode())


def last_json(output: str) -> Json:
    """A login script, and sudo, may print too."""
    for text in reversed(output.splitlines()):
        with contextlib.suppress(ValueError):
            if isinstance(found := json.loads(text), dict):
                return found
    raise CommandError(f"The host gave no answer. {printable(output[-300:])}")


def told(lines: list[str], changed: bool = False) -> Json:
    """A result that Ansible shows even without -v."""
    return {"changed": changed} | ({"msg": lines, "_ansible_verbose_always": True} if lines else {})


def described(error: ProfremoteError) -> Json:
    return {**error.to_json(), "usage": isinstance(error, UsageError)}


def line(trouble: Mapping[str, Any]) -> str:
    """A message and its fix, as a play shows them."""
    return printable(f"{for_play(trouble['message'])} {for_play(trouble['fix'])}".strip())


def _one_word(data: bytes) -> str:
    """For `printf %b`, and free of what csh and fish read differently."""
    return "'{}'".format(
        "".join(chr(b) if 32 <= b < 127 and b not in b"!'\\" else f"\\0{b:03o}" for b in data)
    )


def _bundle(magic: object, others: int) -> bytes:
    """One fork makes it, while the others wait."""
    path = _note_path("bundle", ascii([magic, others])).with_suffix(".zip")
    with path.with_suffix(".lock").open("w") as lock:
        with contextlib.suppress(OSError):  # Not each file system has locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            _write(path, payload_for(magic, others))
    return path.read_bytes()


def digest_path(run: str, host: str) -> Path:
    return _note_path(f"digest-{run}", host).with_suffix("")


def _note_path(kind: str, host: str) -> Path:
    return _NOTES / f"profremote-{kind}-{hashlib.sha256(host.encode()).hexdigest()}.json"


def _write(path: Path, content: bytes) -> None:
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(content)
    partial.replace(path)
