"""`profremote provision`: install profilers and debuginfo ahead of time."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping
from typing import Any

from profremote.cli.arguments.hosts import (
    access_from,
    add_host_arguments,
    add_option_arguments,
    flags_from,
)
from profremote.cli.arguments.values import checked
from profremote.cli.terminal.display import Display
from profremote.cli.terminal.output import print_json
from profremote.contract import option_values
from profremote.contract.options import DEBUGINFO_OPTIONS
from profremote.contract.profilers import PROFILERS
from profremote.errors import status_of
from profremote.fleet.inventory.hosts import Host
from profremote.fleet.inventory.select import select_hosts
from profremote.fleet.provisioning.playbook import HostResult
from profremote.fleet.provisioning.provision import (
    changes_of,
    provision,
    role_variables,
    warnings_of,
)
from profremote.fleet.run.plan import options_by_host
from profremote.symbols.servers import check_addresses
from profremote.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_host_arguments(parser)
    add_option_arguments(parser, only=DEBUGINFO_OPTIONS)
    parser.add_argument(
        "--profiler",
        dest="profilers",
        action="extend",
        type=checked(_profilers),
        metavar="LIST",
        help=f"any of {', '.join(PROFILERS)} (default: perf)",
    )
    parser.add_argument("--yes", "-y", action="store_true", help="agree to a large installation")
    add_result_arguments(parser)


def add_result_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="only tell what would be done")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    access = access_from(args)
    variables = {}
    # An inventory's `profremote_provision: never` is there to leave installing to this command.
    flags = flags_from(args) | {"provision": "auto"}
    for host, options in options_by_host(select_hosts(args.hosts, access), flags).items():
        check_addresses(options)
        variables[host] = role_variables(host, options)
        if args.profilers:
            variables[host]["profremote_profilers"] = args.profilers
    ui = Display(args.yes)
    results = provision(variables, access, ui, what="what is missing", check=args.check)
    return show_results(results, args, nothing="Nothing to install.")


def show_results(results: Mapping[Host, HostResult], args: argparse.Namespace, nothing: str) -> int:
    for host, result in results.items():
        changes = changes_of(result) or ([] if result.error else [nothing])
        for line in [] if args.json else changes:
            print(printable(f"{host.name}: {line}"), flush=True)
        for warning in warnings_of(result):
            _complain(f"{host.name}: warning: {warning.message}", warning.fix)
        if result.error:
            _complain(f"{host.name}: {result.error.message}", result.error.fix)
    if args.json:
        hosts = {host.name: _to_json(result) for host, result in results.items()}
        print_json(check=args.check, hosts=hosts)
    errors = [result.error for result in results.values() if result.error]
    return status_of(errors, len(errors), len(results))


def _to_json(result: HostResult) -> dict[str, Any]:
    installed = (name for answer in result.answers for name in answer["installed"])
    return {
        "installed": list(dict.fromkeys(installed)),
        "removed": [name for answer in result.answers for name in answer["removed"]],
        "warnings": [
            {"code": warning.code, "message": warning.message, "fix": warning.fix}
            for warning in warnings_of(result)
        ],
        "error": result.error and result.error.to_json(),
    }


def _profilers(text: str) -> list[str]:
    return list(map(option_values.one_of(tuple(PROFILERS)), option_values.words(text)))


def _complain(message: str, fix: str) -> None:
    print("\n  ".join(map(printable, filter(None, (message, fix)))), file=sys.stderr)
