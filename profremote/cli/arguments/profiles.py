"""What `report`, `export` and `diff` share: choosing samples, and writing the result."""

from __future__ import annotations

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from profremote.cli.arguments.values import checked
from profremote.contract.findings import GOOD, of_files
from profremote.errors import ProfremoteError, UsageError
from profremote.exchange.paths import INPUT_FORMATS, STDIN, load_paths
from profremote.profile.atomic import write_atomically
from profremote.profile.comparison.alike import make_alike
from profremote.profile.comparison.matching import pattern_for_all
from profremote.profile.filters import (
    Filters,
    apply_filters,
    matching_frames,
    matching_statements,
    without_idle,
)
from profremote.profile.functions import weights_of
from profremote.profile.model import IDLE, RUNNING, WAIT_STATES, Profile
from profremote.text import printable
from profremote.units import NS_PER_SECOND, parse_duration

PATH_HELP = (
    "a run folder, a host folder, a stored profile, a shared zip or ZIP/RUN, "
    "another profiler's file, or - for stdin"
)
_FILTERS = (
    ("host", "NAME", "only this host"),
    ("process", "NAME|PID", "only this process"),
    ("thread", "NAME|TID", "only this thread"),
    ("query", "PATTERN", "only samples known to belong to a statement with this text or regex"),
    ("focus", "PATTERN", "only stacks through a function or module with this name or regex"),
    ("ignore", "PATTERN", "leave out stacks through such a function or module"),
    ("hide", "PATTERN", "count such a function or module as part of its caller"),
    ("start-at", "PATTERN", "only stacks through such a function, without what called it"),
)
_SWITCHES = (
    ("hide-unnamed", "count code without a symbol as part of its nearest named caller"),
    ("collapse-recursion", "fold the frames that recursion repeats"),
)


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="write here, not to stdout")
    parser.add_argument(
        "--input-format",
        choices=INPUT_FORMATS,
        help="where the content cannot tell: folded stacks whose names end in numbers, "
        "or bcc's offcputime in microseconds",
    )
    group = parser.add_argument_group("which samples")
    group.add_argument("--metric", metavar="NAME", help="such as cpu, wall or cycles")
    for name, metavar, purpose in _FILTERS:
        group.add_argument(
            f"--{name}", action="append", default=[], metavar=metavar, help=f"{purpose}; repeatable"
        )
    group.add_argument(
        "--state",
        action="append",
        default=[],
        choices=(RUNNING, *WAIT_STATES, IDLE),
        help="only running time, this kind of wait, or with --idle the idle time; repeatable",
    )
    for flag, name, word in (("--from", "start", "before"), ("--to", "end", "from")):
        purpose = f"leave out samples {word} this time into the recording, such as 2.5s"
        group.add_argument(
            flag, dest=name, type=checked(parse_duration), metavar="TIME", help=purpose
        )
    for name, purpose in _SWITCHES:
        group.add_argument(f"--{name}", action="store_true", help=purpose)
    group.add_argument("--idle", action="store_true", help="include threads that waited for work")


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=_rows, metavar="N", help="rows in a table; 0 for all")
    parser.add_argument("--full-names", action="store_true", help="never shorten a name in text")


def _rows(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("expected a number of rows, or 0 for all")
    return int(text)


def _given(args: argparse.Namespace, name: str) -> Any:
    return getattr(args, name.replace("-", "_"))


def describe_filters(args: argparse.Namespace) -> str:
    names = [*(name for name, _, _ in _FILTERS), "state"]
    words = [f"--{name} {shlex.quote(value)}" for name in names for value in _given(args, name)]
    words += [f"--{name}" for name, _ in _SWITCHES if _given(args, name)]
    times = (("--from", args.start), ("--to", args.end))
    return " ".join(words + [f"{flag} {time:g}s" for flag, time in times if time is not None])


def load_selected(paths: Sequence[str], args: argparse.Namespace) -> Profile:
    return load_each([paths], args)[0]


def load_each(groups: Sequence[Sequence[str]], args: argparse.Namespace) -> list[Profile]:
    """One profile for each group of paths, all filtered alike. Two are for a comparison."""
    if args.end is not None and args.end <= (args.start or 0):
        raise UsageError(
            "--to must be later than --from.", "Both count from the recording's start."
        )
    check_paths([path for paths in groups for path in paths], args.output)
    profiles = [load_paths(paths, args.metric, args.host, args.input_format) for paths in groups]
    if len(profiles) == 2:
        profiles = list(make_alike(*profiles))

    def patterns(name: str) -> list[str]:
        for pattern in _given(args, name):
            if not any(matching_frames(profile, [pattern]) for profile in profiles):
                warn(f"warning: --{name} {pattern!r} matches no function or module.")
        several = len(profiles) > 1
        return [pattern_for_all(one, profiles) if several else one for one in _given(args, name)]

    for pattern in args.query:
        if not any(matching_statements(profile, pattern) for profile in profiles):
            raise UsageError(
                f"No sample is known to belong to a statement like {pattern!r}.",
                "`profremote report --by query` lists the statements, and what is known of each.",
            )
    start_ns, end_ns = (
        None if time is None else round(time * NS_PER_SECOND) for time in (args.start, args.end)
    )
    filters = Filters(
        hosts=args.host,
        processes=args.process,
        threads=args.thread,
        focus=patterns("focus"),
        ignore=patterns("ignore"),
        hide=patterns("hide"),
        start_ns=start_ns,
        end_ns=end_ns,
        states=args.state,
        queries=args.query,
        start_at=patterns("start-at"),
        hide_unnamed=args.hide_unnamed,
        collapse_recursion=args.collapse_recursion,
    )
    return [apply_filters(profile, filters) for profile in profiles]


def check_paths(inputs: Sequence[str], output: str | None) -> None:
    if inputs.count(STDIN) > 1:
        raise UsageError("Standard input can be read only once.", "Save it to a file first.")
    if output is None or output == "-":
        return
    path = Path(output)
    if path.is_dir() or not path.parent.is_dir():
        cause = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise UsageError(
            f"Cannot write {output}: {cause}.", "Give -o a file in an existing folder."
        )
    for source in (Path(name).resolve() for name in inputs):
        stored = path.name in ("profile.json.gz", "run.json") and source in path.resolve().parents
        if path.exists() and (stored or path.resolve() in (source, *source.parents)):
            raise UsageError(f"-o would overwrite the input {output}.", "Choose another name.")


def require_samples(profile: Profile, args: argparse.Namespace, idle: bool) -> None:
    """`idle` says whether idle waits count."""
    if any(weights_of(profile if idle else without_idle(profile), 0)):
        return
    if any(weights_of(profile, 0)):
        raise ProfremoteError("These threads only waited for work.", "--idle includes that time.")
    if filters := describe_filters(args):
        raise ProfremoteError(f"No samples are left by {filters}.", "Widen the filters.")
    flaws = profile.verdict.to_json()["findings"]
    raise ProfremoteError("The profile has no samples.", flaws[0]["fix"] if flaws else "")


def format_of(output: str | None, by_suffix: dict[str, str]) -> str:
    return by_suffix.get(Path(output or "").suffix.lower(), "text")


def write_output(data: bytes, output: str | None) -> None:
    if output is None or output == "-":
        sys.stdout.buffer.write(data)
    elif Path(output).exists() and not Path(output).is_file():  # Such as /dev/null, or a pipe.
        Path(output).write_bytes(data)
    else:
        try:
            write_atomically(Path(output).resolve(), data)
        except OSError as error:  # It names the temporary file, which the user never asked for.
            raise ProfremoteError(
                f"Cannot write {output}: {error.strerror}.", "Give -o another place."
            ) from None


def warn(message: str) -> None:
    print(f"profremote: {printable(message)}", file=sys.stderr)


def warn_of_flaws(profile: Profile, side: str = "") -> None:
    """For output in which the verdict is absent, or easy to miss."""
    # A comparison has the kernel's absence among its own notes.
    notes = [of_files.LINES_NOT_UNDERSTOOD, of_files.MERGED_RUNS]
    notes += [] if side else [of_files.KERNEL_LEFT_OUT]
    for finding in profile.verdict.findings:
        if finding.grade != GOOD or finding.is_a(*notes):
            host = f"{finding.host}: " if finding.host else ""
            warn(f"warning: {side}{host}{finding.message} {finding.fix}")
