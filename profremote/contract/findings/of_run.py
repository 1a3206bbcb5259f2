"""Findings about the target, and about how the run went."""

from profremote.contract.findings import FLAW, NOTE, NOTE_OR_FLAW, Kind

_FIND_OUT = "Find out why in its log, and record again."

BINARY_REPLACED = Kind("binary_replaced", NOTE_OR_FLAW)
TARGET_EXITED = Kind(
    "target_exited", NOTE_OR_FLAW, "{processes} exited during the recording.", _FIND_OUT
)
TARGET_RESTARTED = Kind(
    "target_restarted",
    FLAW,
    "{name} restarted during the recording; the new process is not in it.",
    _FIND_OUT,
)
RESTART_FOLLOWED = TARGET_RESTARTED.variant(
    "{name} restarted during the recording. The profile has the old process and the new.",
    "If you did not mean it to, find out why in its log.",
    NOTE,
)
TARGET_STARTED = Kind(
    "target_started",
    NOTE_OR_FLAW,
    "{processes} began during the recording without being the target's child, such as {example}. "
    "Such processes are not in the profile.",
)
TOO_BRIEF_TO_JUDGE = Kind(
    "too_brief_to_judge",
    NOTE,
    "{processes} with the name of one of the target's, such as {name}, ended or became another "
    "program before it could be seen whether they match, and so are not in the profile.",
)
STARTS_LOST = TOO_BRIEF_TO_JUDGE.variant(
    "Processes and threads started so fast that the kernel dropped {events} about them. Brief "
    "ones that match may be missing from the profile.",
)
JOINED_LATE = Kind(
    "joined_late",
    NOTE_OR_FLAW,
    "{process} had used {time} of CPU time before it was recorded.",
)
WAITS_JOINED_LATE = JOINED_LATE.variant(
    "Waits that {process} ended in its first {time} are not in the profile.",
    "Use {--scope cpu}, which records a new process's waits from its start.",
    NOTE_OR_FLAW,
)
WORKLOAD_IN_TARGET = Kind(
    "workload_in_target",
    NOTE,
    "The workload started {process}, which matches the target and so is in the profile.",
    "If it only drives the load, name the target with {--pid}, or with a narrower {--match}.",
)
WORKLOAD_FAILED = Kind(
    "workload_failed",
    NOTE,
    "The {work} exited with status {status}.",
    "See workload.log; it may not have done the work that you meant to profile.",
)
ENDED_EARLY = Kind("ended_early", FLAW, "The recording ended early: {cause}.")
INTERRUPTED = ENDED_EARLY.variant(
    "The recording ended early: it was interrupted.",
    "Let it run to its end for the whole picture.",
    NOTE,
)
ROUND_FAILED = Kind("round_failed", FLAW, "Only {done} of {count} rounds were recorded. {error}")
PROFILER_FAILED = Kind("profiler_failed", FLAW, "{profiler} stopped recording early: {cause}.")
PARTLY_READ = Kind("partly_read", FLAW, "perf script read only part of the recording: {cause}.")
NO_NATIVE_REPORT = Kind(
    "no_native_report", NOTE, "There is no {name}: {cause}.", "The other reports are whole."
)
NATIVE_REPORT_INCOMPLETE = NO_NATIVE_REPORT.variant("{name} is incomplete: {cause}.")
NO_PERF_REPORT = NO_NATIVE_REPORT._replace(
    fix="The other reports are whole. With {--keep-raw} you can make it yourself: "
    "`zcat perf.data.gz | perf report -i - --stdio --no-inline`."
)
MADE_WAY = Kind(
    "made_way",
    NOTE,
    "This scheduled recording was cut short by {what}.",
    "The next one will be whole.",
)
OBSERVER_FAILED = Kind(
    "observer_failed",
    NOTE,
    "The report says nothing of {subject}: {cause}",
    "The profile itself is whole. Please report this, with the message.",
)
