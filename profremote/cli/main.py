"""The `profremote` command. It imports only the subcommand that was asked for."""

from __future__ import annotations

import importlib
import os
import sys

from profremote import __version__
from profremote.errors import ExitStatus, ProfremoteError, UsageError
from profremote.text import printable

# Each is a module of this package, with `add_arguments(parser)` and `run(args) -> int`.
COMMANDS = {
    "run": "profile one host or many, and fetch the reports",
    "doctor": "tell whether each host is ready, and what it lacks",
    "demo": "profile a small bundled service on this machine",
    "report": "print a report from a run or a profile",
    "diff": "compare two runs",
    "export": "convert a profile for another tool",
    "share": "put runs in one zip for a vendor or a colleague",
    "symbolize": "name the frames of a run that was taken without symbols",
    "schedule": "have hosts record by themselves, at set times or on a trigger",
    "fetch": "bring scheduled results, and those that were left on hosts",
    "provision": "install profilers and debuginfo ahead of time",
    "clean": "remove from hosts what profremote added",
}

_BROKEN_PIPE = 141  # What a shell reports for a filter that SIGPIPE ended.


def main(argv: list[str] | None = None) -> int:
    if sys.stdin is None:  # Closed, as by `<&-`.
        sys.stdin = open(os.devnull)  # noqa: SIM115
    try:
        status = _dispatch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except ProfremoteError as error:
        _complain(error.message, error.fix)
        return error.exit_status
    except KeyboardInterrupt:
        _complain("Interrupted.")
        return ExitStatus.INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _complain(f"{place}{error.strerror or error}.")
        return ExitStatus.NOTHING_USABLE
    return int(status)


def _dispatch(argv: list[str]) -> int:
    match argv:
        case []:
            print(_overview(), file=sys.stderr)
            return ExitStatus.USAGE
        case ["-h" | "--help", *_] | ["help"]:
            print(_overview())
            return ExitStatus.DONE
        case ["-V" | "--version", *_]:
            print(f"profremote {__version__}")
            return ExitStatus.DONE
        case ["help", name, *_]:
            return _run_command(name, ["--help"])
        case _:
            return _run_command(argv[0], argv[1:])


def _run_command(name: str, arguments: list[str]) -> int:
    import argparse  # `--help` starts sooner without this and difflib.

    if name not in COMMANDS:
        raise _unknown_command(name)
    command = importlib.import_module(f"profremote.cli.{name}")
    parser = argparse.ArgumentParser(
        prog=f"profremote {name}",
        description=f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}.",
        allow_abbrev=False,  # A short form that works today would break with the next new flag.
    )
    command.add_arguments(parser)
    known = argparse.Namespace()
    if parser.get_default("after_dashes") is not None and "--" in arguments:
        cut = arguments.index("--")
        arguments, known.after_dashes = arguments[:cut], arguments[cut + 1 :]
    status: int = command.run(parser.parse_args(arguments, known))
    return status


def _unknown_command(name: str) -> UsageError:
    import difflib

    nearest = ["run"] if name.startswith("-") else difflib.get_close_matches(name, COMMANDS, 1)
    fix = f"Did you mean `profremote {nearest[0]}`?" if nearest else "See `profremote --help`."
    return UsageError(f"There is no command {name}.", fix)


def _overview() -> str:
    return "\n".join(
        [
            "usage: profremote COMMAND [options]",
            "",
            "Profile a slow server with one command, and get a report you can trust:",
            "",
            "  profremote run --hosts db01 --target mysqld --workload bench.sh",
            "",
            "commands:",
            *(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items()),
            "",
            "`profremote COMMAND --help` lists a command's options; --version prints the version.",
        ]
    )


def _complain(message: str, fix: str = "") -> None:
    lines = [f"profremote: {message}", fix] if fix else [f"profremote: {message}"]
    print("\n  ".join(map(printable, "\n".join(lines).split("\n"))), file=sys.stderr)
