"""The transport through OpenSSH's own client, for the settings that paramiko cannot honour."""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from profremote.errors import ProfremoteError, UsageError
from profremote.fleet.inventory.settings import Login
from profremote.fleet.transport import ssh_errors
from profremote.fleet.transport.ssh_config import SshConfig
from profremote.system.streams import ClientStream

_SSH_FAILED = 255
_ASKPASS = Path(__file__).with_name("askpass")
_sockets_lock = threading.Lock()


class OpenSshStream(ClientStream):
    transport = "openssh"

    def __init__(self, config: SshConfig, command: str) -> None:
        login = config.login
        if login.key_text:
            raise UsageError(
                "ansible_private_key cannot be given to OpenSSH without writing it to disk.",
                "Load the key with ssh-add, or name it with ansible_private_key_file.",
            )
        self._config = config
        environment = dict(os.environ)
        if login.password or login.passphrase:
            environment |= {
                "SSH_ASKPASS": str(_ASKPASS),
                "SSH_ASKPASS_REQUIRE": "force",
                "DISPLAY": os.environ.get("DISPLAY", ":"),  # Before OpenSSH 8.4, askpass needs one.
                "PROFREMOTE_SSH_PASSWORD": login.password,
                "PROFREMOTE_SSH_PASSPHRASE": login.passphrase,
            }
        super().__init__([*_client(config), "-T", "--", login.destination, command], environment)

    def login_failure(self) -> ProfremoteError | None:
        text = self.error_text()
        if self.process.returncode != _SSH_FAILED:
            return None
        config = self._config
        # A bastion that was never passed complains first, and the host's client adds only this.
        if config.bastion and "UNKNOWN port" in text and "open failed" not in text:
            config = config.bastion
        if offending := re.search(r"Offending \S+ key in (.*):\d+", text):
            return ssh_errors.changed_key(config, offending[1])
        if "Host key verification failed" in text and "REVOKED" not in text:
            return ssh_errors.unknown_key(config)
        if "Permission denied (" in text or "Too many authentication failures" in text:
            return ssh_errors.login_refused(config)
        lines = [line for line in text.splitlines() if line.strip("@ ") and "UNKNOWN" not in line]
        return ssh_errors.unreachable(config, "; ".join(lines[-2:]) or "ssh gave no reason")


def shares_bastion(config: SshConfig) -> bool:
    """Whether the connection to the host's bastion is open already."""
    return config.bastion is not None and _control_socket(config.bastion).exists()


def _client(config: SshConfig) -> list[str]:
    """ssh and its options. Ours come first, since ssh keeps the first value of each."""
    options = [
        f"StrictHostKeyChecking={'accept-new' if config.accepts_new_keys else 'yes'}",
        f"ConnectTimeout={config.timeout}",
        "RemoteCommand=none",
        "ClearAllForwardings=yes",
        "LogLevel=INFO",
        "NumberOfPasswordPrompts=1",
    ]
    if not config.login.password:  # Or ssh would try an empty one, which counts as a failure.
        options += ["PasswordAuthentication=no", "KbdInteractiveAuthentication=no"]
    if bastion := config.bastion:
        client = _client(bastion)
        if not bastion.get("controlpath"):
            shared = ["-S", str(_control_socket(bastion)), "-oControlMaster=auto"]
            client[1:1] = [*shared, "-oControlPersist=2"]
        client += ["-W", "[{}]:{}".format(*config.address), "--", bastion.login.destination]
        options.append("ProxyCommand=" + shlex.join(client).replace("%", "%%"))
    return [config.login.program, *(f"-o{option}" for option in options), *config.login.arguments]


def _control_socket(bastion: SshConfig) -> Path:
    with _sockets_lock:
        return _socket_for(bastion.login)


@functools.cache
def _socket_for(login: Login) -> Path:
    path = _socket_folder() / hashlib.sha256(repr(login).encode()).hexdigest()[:12]
    atexit.register(_end_master, login.program, path)
    return path


def _end_master(program: str, socket: Path) -> None:
    """It would otherwise outlive us, for as long as it thinks that a channel is open."""
    order = [program, "-F", os.devnull, "-S", str(socket), "-O", "exit", "bastion"]
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(order, stdin=subprocess.DEVNULL, capture_output=True, timeout=2, check=False)


@functools.cache
def _socket_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="profremote-", dir="/tmp")  # A socket's path must be short.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
