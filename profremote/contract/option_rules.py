"""Which options exclude each other, and which need another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable

from profremote.contract import profilers
from profremote.contract.wording import Words, join, option, worded
from profremote.errors import UsageError

if TYPE_CHECKING:
    from profremote.contract.options import Options

WHAT = ("target", "match", "pid", "unit", "container", "all", "launch")
WHEN = ("workload", "workload_cmd", "duration")
BY_TRAIT = ("target", "match", "unit", "container")
"""These name whatever processes fit, now or later."""
TRIGGERS = ("when_cpu", "when")
MAX_LOOKBACK = 300.0

_RULES: tuple[tuple[Callable[[Options], object], str, str], ...] = (
    (
        lambda given: given.workload_args and not given.workload,
        Words("Arguments after --", "profremote_workload_args")
        + worded(" are for a {--workload} file, and there is none."),
        worded("To run a command, quote it: {--workload-cmd 'COMMAND ARGS'}."),
    ),
    (
        lambda given: given.workload_on != "target" and not given.has_workload,
        worded("{--workload-on} needs a workload."),
        worded("Add {--workload} or {--workload-cmd}."),
    ),
    (
        lambda given: given.ready and not given.launches_daemon,
        worded("{--ready} is for a launched daemon."),
        worded("Give {--launch} together with a workload or {--duration}."),
    ),
    (
        lambda given: given.wait_for_target and given.what not in ("", *BY_TRAIT),
        worded("{--wait-for-target} needs to know the target when it comes."),
        worded("Name it with {--target}, {--match}, {--unit} or {--container}."),
    ),
    (
        lambda given: given.duration * given.repeat > given.max_duration,
        worded("The recording would last longer than {--max-duration} allows."),
        worded("Shorten {--duration} or raise {--max-duration}."),
    ),
    (
        lambda given: bool(given.when) != (given.above is not None),
        worded("{--when} and {--above} go together."),
        worded("Write {--when 'COMMAND'} {--above NUMBER}."),
    ),
    (
        lambda given: given.has_trigger and not given.fixed_duration,
        "A trigger waits for trouble that comes by itself, and then records for a time.",
        worded("Give it a {--duration}, and no workload."),
    ),
    (
        lambda given: given.lookback and not given.has_trigger,
        worded("{--lookback} needs a trigger."),
        worded("Add {--when-cpu} or {--when}."),
    ),
    (
        lambda given: given.lookback and (given.all or given.measuring.extension),
        worded("{--lookback} keeps CPU samples of one target, so that it is cheap to leave on."),
        worded("Name a target in place of {--all}, and leave out {--mode}."),
    ),
    (
        lambda given: given.lookback > MAX_LOOKBACK,
        worded("{--lookback} may be 5 minutes at most."),
        "Shorten it.",
    ),
)


def check_together(options: Options, need_target: bool) -> None:
    for refusal in profilers.refusals(options):  # First, lest another error advise that.
        raise profilers.refused(options, refusal)
    for group in (WHAT, WHEN, TRIGGERS):
        if len(chosen := [option(name) for name in group if getattr(options, name)]) > 1:
            raise UsageError(join(" and ", chosen) + " exclude each other.", "Give only one.")
    if need_target and not options.has_target:
        choices = "Give one of " + join(", ", map(option, WHAT))
        raise UsageError(
            "Nothing says what to profile.",
            choices
            + Words(", or set profremote_target in the inventory.", ".")
            + worded(" If you do not know what is slow, {--all} looks at the whole host."),
        )
    for refused, (cause, fix) in options.measuring.refuses.items():
        name, _, value = refused.partition(" ")
        if getattr(options, name) and value in ("", getattr(options, name)):
            raise UsageError(worded(cause, mode=option("mode", options.mode)), fix)
    for broken, cause, fix in _RULES:
        if broken(options):
            raise UsageError(cause, fix)
