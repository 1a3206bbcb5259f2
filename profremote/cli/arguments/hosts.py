"""The flags that every command which reaches hosts shares."""

from __future__ import annotations

import argparse
import getpass
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from profremote.cli.arguments.values import checked
from profremote.contract import option_values
from profremote.contract.options import SPECS, Options
from profremote.contract.wording import flag
from profremote.errors import UsageError
from profremote.fleet.inventory.hosts import DEFAULT_FORKS, TRANSPORTS, Access

_SECTIONS = {
    "what": "what to profile (one of them)",
    "when": "when to record",
    "how": "how to sample",
    "limits": "limits on each host",
    "install": "profilers and symbols",
    "results": "results",
}
_LISTS = ("pid", "workload_env", "debuginfo_packages", "debuginfod_urls")


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("hosts (as in Ansible)").add_argument
    add("--hosts", required=True, metavar="PATTERN", help="a pattern, or a comma list of SSH names")
    add("-i", "--inventory", action="append", default=[], help="(default: Ansible's, ./inventory)")
    add("-l", "--limit", default="", metavar="PATTERN", help="only these of the hosts")
    add("-u", "--user", default="", help="log in as this user")
    add("--private-key", "--key-file", default="", metavar="FILE", help="log in with this key")
    add("-k", "--ask-pass", action="store_true", help="ask for the SSH password")
    add("-K", "--ask-become-pass", action="store_true", help="ask for the sudo password")
    add("--connection-password-file", metavar="FILE", help="read the SSH password from here")
    add("--become-password-file", metavar="FILE", help="read the sudo password from here")
    add("--no-become", action="store_true", help="do not use sudo")
    add(
        "-e",
        "--extra-vars",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set variables; also JSON or @FILE",
    )
    add("--vault-password-file", action="append", default=[], metavar="FILE", help="opens vaults")
    add("-J", "--ask-vault-pass", action="store_true", help="ask for the vault password")
    add("--transport", choices=TRANSPORTS, default="auto", help="the SSH client (default: auto)")
    add(
        "-f",
        "--forks",
        type=checked(option_values.integer(1, 1000)),
        default=DEFAULT_FORKS,
        metavar="N",
        help=f"connect to or fetch from this many hosts at a time (default: {DEFAULT_FORKS})",
    )


def add_option_arguments(parser: argparse.ArgumentParser, only: Collection[str] = ()) -> None:
    """A flag for each profiling option, or for those whose name or section is in `only`."""
    for section, title in _SECTIONS.items():
        group = parser.add_argument_group(title)
        for name, spec in SPECS.items():
            if spec.section != section or (only and name not in only and section not in only):
                continue
            explained = spec.help.replace("%", "%%")
            if name == "workload_args":
                parser.set_defaults(after_dashes=[])
            elif spec.metavar:
                action = "append" if name in _LISTS else "store"
                group.add_argument(flag(name), action=action, metavar=spec.metavar, help=explained)
            else:
                usual = bool(getattr(Options, name))
                opposite = spec.help_if_off or argparse.SUPPRESS
                for value, text in ((not usual, explained), (usual, opposite)):
                    spelling = flag(name if value else f"no_{name}")
                    group.add_argument(
                        spelling, dest=name, action="store_const", const=value, help=text
                    )


def flags_from(args: argparse.Namespace) -> dict[str, Any]:
    """The profiling options that were typed, for `Options.resolve`."""
    typed = {name: getattr(args, name, None) for name in SPECS}
    typed["workload_args"] = getattr(args, "after_dashes", None) or None
    return {name: value for name, value in typed.items() if value is not None}


def access_from(args: argparse.Namespace) -> Access:
    """Checks the host flags, and asks for the passwords that they call for."""
    for text in args.extra_vars:
        if not re.match(r"\s*(?:[@{]|[A-Za-z_]\w*=)", text):
            raise UsageError(
                "-e sets Ansible variables, as NAME=VALUE, JSON or @FILE.",
                "To choose a perf event use --event, as in --event cycles:u.",
            )
    for path in filter(None, [args.private_key, *args.vault_password_file]):
        if not Path(path).expanduser().exists():
            raise UsageError(f"There is no file {path}.", "Check the path.")
    password = _secret(args.connection_password_file, args.ask_pass, "SSH password: ")
    prompt = "sudo password [the SSH password]: " if password else "sudo password: "
    become_password = _secret(args.become_password_file, args.ask_become_pass, prompt)
    return Access(
        inventories=tuple(args.inventory),
        limit=args.limit,
        user=args.user,
        private_key=args.private_key,
        password=password,
        become=not args.no_become,
        become_password=become_password or (password if args.ask_become_pass else ""),
        extra_vars=tuple(args.extra_vars),
        vault_password_files=tuple(args.vault_password_file),
        vault_password=_secret(None, args.ask_vault_pass, "Vault password: "),
        transport=args.transport,
        forks=args.forks,
    )


def _secret(path: str | None, ask: bool, prompt: str) -> str:
    try:
        if path:
            return Path(path).expanduser().read_text("utf-8-sig").strip("\n")
        return getpass.getpass(prompt) if ask else ""
    except EOFError:
        raise UsageError(
            "A password was to be asked for, but there is no input to read it from.",
            "Use --connection-password-file, --become-password-file or --vault-password-file.",
        ) from None
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise UsageError(f"Cannot read the password in {path}: {cause}.") from None
