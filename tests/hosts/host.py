"""A real Debian host: an overlay in its own namespaces, with sshd on a loopback port."""

import functools
import shlex
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from tests.hosts.images import CACHE, ENVIRONMENT, FILES, enter_command
from tests.hosts.spinners import Spinners

SUDO_USER = "deploy"  # sudo without a password
PASSWORD_USER = "guarded"  # sudo asks for PASSWORD, which also logs in
PLAIN_USER = "plain"  # no sudo
PASSWORD = "open sesame $1"
CLOSED_ARCHIVE = "http://127.0.0.1:9"  # so that no test reaches for a distribution's own

Command = str | Sequence[str]


class Process(NamedTuple):
    pid: int
    user: str
    name: str
    command: str


@functools.cache
def client_key() -> Path:
    """The private key that logs in as any user of any test host."""
    key = CACHE / "id_ed25519"
    with FileLock(f"{key}.lock"):
        if not key.exists():
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    return key


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], Any], what: str, timeout: float = 60) -> Any:
    """The first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Waited {timeout} s in vain for {what}."
        time.sleep(0.1)
    return result


def as_user(command: Command, user: str) -> list[str]:
    """The words with which root runs `command` (text: by sh) as `user`."""
    words = ["sh", "-c", command] if isinstance(command, str) else list(map(str, command))
    if user == "root":
        return words
    return [
        *("setpriv", "--reuid", user, "--regid", user, "--init-groups"),
        *("env", f"HOME=/home/{user}", f"USER={user}", f"LOGNAME={user}", *words),
    ]


class Host:
    """Shares the machine's network and kernel. It lives as long as the pipe to its init is open,
    so it goes away with the process that started it, however that ends."""

    address = "127.0.0.1"
    has_systemd = False
    _namespaces: tuple[str, ...] = ("--mount", "--pid", "--uts", "--ipc")
    _sshd_command = "/usr/sbin/sshd"

    def __init__(self, name: str, folders: Sequence[Path]) -> None:
        self.name = name
        self.port = 0
        self._keeper = None
        try:
            self._boot(folders)
            self._add_accounts()
            self._start_sshd()
            self.host_key = " ".join(self.read("/etc/ssh/ssh_host_ed25519_key.pub").split()[:2])
        except BaseException:
            self.stop()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        self.stop()

    @functools.cached_property
    def spinners(self) -> Spinners:
        return Spinners(self.path("/proc"))

    def stop(self) -> None:
        if "spinners" in vars(self):
            self.spinners.release()
        if self._keeper:
            self._keeper.stdin.close()
            self._keeper.wait()
            self._keeper.stdout.close()

    def argv(self, command: Command, user: str = "root") -> list[str]:
        """A command line of this machine that runs `command` (text: by sh) inside the host."""
        words = as_user(command, user)
        return ["nsenter", "--target", str(self.init_pid), *self._namespaces, *words]

    def run(
        self,
        command: Command,
        *,
        user: str = "root",
        check: bool = True,
        input: str | bytes = "",
        env: Mapping[str, str] | None = None,
        timeout: float = 300,
    ) -> subprocess.CompletedProcess:
        """Runs `command` without SSH. Its output is text, unless `input` is bytes."""
        done = subprocess.run(
            self.argv(command, user),
            env={**ENVIRONMENT, **(env or {})},
            input=input,
            text=isinstance(input, str),
            capture_output=True,
            timeout=timeout,
        )
        assert not (check and done.returncode), (
            f"{command} exited with {done.returncode} on {self.name}:\n{done.stdout}{done.stderr}"
        )
        return done

    def start(self, command: Command, *, user: str = "root", log: str = "/dev/null") -> int:
        """Starts one program as a child of init, and gives its pid inside the host."""
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        script = f"setsid {line} < /dev/null >> {shlex.quote(log)} 2>&1 & echo $!"
        pid = int(self.run(script, user=user).stdout)
        starting = {"sh", "setsid"} - {Path(shlex.split(line)[0]).name}
        wait_until(
            lambda: (
                self.run(["cat", f"/proc/{pid}/comm"], check=False).stdout.strip() not in starting
            ),
            f"{line} to start",
        )
        return pid

    def spin(self, command: Command, **arguments: str) -> int:
        """`start`, for a program that is busy only in order to be profiled; see spinners.py."""
        self.spinners.hold_back(pid := self.start(command, **arguments))
        return pid

    def put(self, path: str, content: str | bytes | Path, *, mode: int | None = None) -> str:
        """Writes a file. A Path is copied with its mode."""
        if isinstance(content, Path):
            mode, content = mode or content.stat().st_mode & 0o777, content.read_bytes()
        self.run(["install", "-D", "-m", f"{mode or 0o644:o}", "/dev/stdin", path], input=content)
        return path

    def read(self, path: str) -> str:
        return self.run(["cat", path]).stdout

    def path(self, path: str) -> Path:
        """Where this machine sees a file of the host. Absolute symlinks lead out of it."""
        return Path(f"/proc/{self.init_pid}/root") / path.lstrip("/")

    def processes(self) -> list[Process]:
        """All that are alive, but for the listing's own."""
        listing = self.run("echo $$; exec ps -eww -o pid=,stat=,user:32=,args=").stdout
        own, *lines = listing.splitlines()
        found = []
        for pid, state, user, command in (line.split(None, 3) for line in lines):
            try:
                name = self.path(f"/proc/{pid}/comm").read_text().rstrip("\n")
            except (FileNotFoundError, ProcessLookupError):
                continue
            if pid != own and not state.startswith("Z"):
                found.append(Process(int(pid), user, name, command))
        return found

    def files(self, *folders: str) -> set[str]:
        """Every path under `folders`: by default, wherever a run might leave something."""
        folders = folders or ("/tmp", "/var/tmp", "/dev/shm", "/home", "/root")
        return set(self.run(["find", *folders, "-mindepth", "1"]).stdout.splitlines())

    def variables(self, user: str = SUDO_USER) -> dict[str, str | int]:
        """Its connection variables for an inventory."""
        return {
            "ansible_host": self.address,
            "ansible_port": self.port,
            "ansible_user": user,
            "ansible_ssh_private_key_file": str(client_key()),
            "ansible_python_interpreter": "/usr/bin/python3",
            "profremote_debug_archive": CLOSED_ARCHIVE,
        }

    def known_hosts_line(self) -> str:
        return f"[{self.address}]:{self.port} {self.host_key}\n"

    def ssh_config(self, user: str = SUDO_USER) -> str:
        return (
            f"Host {self.name}\n  HostName {self.address}\n  Port {self.port}\n"
            f"  User {user}\n  IdentityFile {client_key()}\n"
        )

    def _boot(self, folders: Sequence[Path]) -> None:
        # cat under another name, so that no test's target matches it.
        lifeline = "cp /bin/cat /sbin/lifeline; echo up; exec tini -- lifeline"
        self._start_keeper(enter_command(folders, None, ["sh", "-ec", lifeline]))

    def _start_keeper(self, command: Sequence[str | Path]) -> None:
        """Starts `command`, which prints "up" once its line of children leads to an init."""
        self._keeper = subprocess.Popen(
            command,
            env=ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        if (line := self._keeper.stdout.readline()) != "up\n":
            raise RuntimeError(f"{self.name} did not start: {line}")
        pid = self._keeper.pid
        while Path(f"/proc/{pid}/ns/pid").samefile("/proc/self/ns/pid"):
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        self.init_pid = pid

    def _add_accounts(self) -> None:
        self.run(
            ["sh"],
            input=(FILES / "accounts.sh").read_text(),
            env={
                "NAME": self.name,
                "SUDO_USER": SUDO_USER,
                "PASSWORD_USER": PASSWORD_USER,
                "PLAIN_USER": PLAIN_USER,
                "PASSWORD": PASSWORD,
                "CLIENT_KEY": client_key().with_suffix(".pub").read_text(),
            },
        )

    def _start_sshd(self) -> None:
        # The port stays reserved until sshd has it: both sockets have SO_REUSEADDR, and this one
        # never listens.
        with socket.socket() as reservation:
            reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reservation.bind((self.address, 0))
            self.port = reservation.getsockname()[1]
            self.put("/etc/ssh/sshd_config.d/port.conf", f"Port {self.port}\n")
            self.run(self._sshd_command)
            wait_until(self.path("/run/sshd.pid").exists, f"sshd on {self.name}")
