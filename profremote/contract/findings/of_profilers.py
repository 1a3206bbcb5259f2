"""Findings about what gprof, gprofng and oprofile did not see."""

from profremote.contract.findings import FLAW, GRADES, NOTE, NOTE_OR_FLAW, UNUSABLE, Kind
from profremote.contract.findings import of_run as run
from profremote.contract.findings import of_samples as samples

_USE_PERF = "Use {--profiler perf}."
_SEES_LIBRARIES = "Use {--profiler perf}, which sees libraries too."
_SLOWER = "Lower {--frequency}."

# gprof
NOT_INSTRUMENTED = Kind(
    "not_instrumented",
    NOTE_OR_FLAW,
    "{share:.0%} of the user time ({time}) is missing because it was spent in programs built "
    "without -pg: {programs}.",
    "Compile and link with -pg, or use {--profiler perf}, which needs no rebuild.",
)
NOTHING_INSTRUMENTED = NOT_INSTRUMENTED.variant(
    "No launched program{names} was built with -pg, so none wrote data for gprof.",
    grades=(UNUSABLE,),
)
NO_GMON_DATA = Kind(
    "no_gmon_data",
    FLAW,
    "{processes} built with -pg wrote no data{spent}: {names}. A process writes none if a signal "
    "kills it or it ends by _exit or exec, and writes it elsewhere if GMON_OUT_PREFIX is taken "
    "from its environment.",
    "Give a {--stop-signal} on which it calls exit(), or use {--profiler perf}.",
)
UNMATCHED_GMON_DATA = Kind(
    "unmatched_gmon_data",
    FLAW,
    "Left out {files}: {reasons}.",
    "Record with sudo, so that the kernel tells which program each process ran, and do not rebuild "
    "meanwhile.",
)
UNMATCHED_AS_ROOT = UNMATCHED_GMON_DATA._replace(fix="Record again, and do not rebuild meanwhile.")
FORKED_WITHOUT_EXEC = Kind(
    "forked_without_exec",
    NOTE_OR_FLAW,
    "{processes} of {programs} forked without exec. gprof's timer does not survive that, so {time} "
    "of user time is missing, and the parent's earlier calls are counted again.",
    "Run a daemon in the foreground. For forked workers, use {--profiler perf}.",
)
REPEATED_BY_FORKS = samples.EXCESS_CPU_TIME.variant(
    "The files hold {sampled}, but the processes used {used}: forked children repeat their "
    "parent's data.",
    "Record with sudo, which tells forks apart, or use {--profiler perf}.",
)
SHARED_LIBRARY_TIME = Kind(
    "shared_library_time",
    GRADES,
    "{share:.0%} of the user time ({time}) was spent in shared libraries, which gprof does not "
    "see: {libraries}.",
    f"{_SEES_LIBRARIES} Part of the C library's time is the counting of calls.",
)
UNSEEN_TIME = samples.MISSING_CPU_TIME.variant(
    "{share:.0%} of the user time ({time}) is not in the profile. It was spent in {where}processes "
    "too short-lived to be sampled.",
    _SEES_LIBRARIES,
    GRADES,
)
THREADS = Kind(
    "threads",
    NOTE,
    "Call counts may be too low in {programs}: the counter skips calls while another thread is in "
    "it.",
    "Use {--profiler perf} for a program with threads.",
)
WHOLE_LIFE = Kind(
    "whole_life",
    NOTE,
    "gprof cannot be paused, so the profile also holds the daemon's start and end.",
    "Make the recorded work long beside those, or use {--profiler perf}.",
)
CYCLE = Kind(
    "cycle",
    NOTE,
    "These functions call each other in a cycle: {functions}.",
    "Read their inclusive times as one: gprof cannot tell them apart.",
)

# gprofng
TRUNCATED_STACKS = Kind(
    "truncated_stacks",
    NOTE_OR_FLAW,
    "{share:.0%} of the stacks are cut off: they were too deep, or gprofng could not unwind them. "
    "Own times are right, but callers' totals are too low.",
    "Use {--profiler perf} for whole stacks.",
)
NOT_STARTED = run.PROFILER_FAILED.variant(
    "The collector did not start the program.", "See workload.log for its reason."
)
COLLECTOR_FAILED = run.PROFILER_FAILED.variant(
    "The collector failed in some processes: {errors}.", _USE_PERF
)
DAMAGED_EXPERIMENTS = run.PARTLY_READ.variant(
    "The data of {processes} is cut off or damaged.",
    "Check that the disk did not fill, and record again.",
)
PROFILER_WARNING = Kind("profiler_warning", NOTE_OR_FLAW)
TIMER_CHANGED = PROFILER_WARNING.variant(
    "The sampling timer changed during the run, so times may be wrong.", _USE_PERF, FLAW
)

# oprofile
BAD_END = run.PROFILER_FAILED.variant("oprofile did not end in good order: {cause}.")
UNCHECKED = Kind(
    "unchecked",
    FLAW,
    "The host does not tell its clock speed, so a missed thread would not show.",
    _USE_PERF,
)
OPREPORT_FAILED = run.PARTLY_READ.variant(
    "opreport could not read the samples: {cause}.", _USE_PERF
)
NO_CALL_GRAPH = Kind(
    "no_call_graph",
    NOTE,
    "opreport gave no call graph: {cause}.",
    "Record fewer processes, or use {--profiler perf}.",
)
LOST_BY_OPROFILE = samples.LOST_SAMPLES.variant(
    "oprofile lost {samples}, {share:.0%} of all.", _SLOWER
)
SLOWED = samples.THROTTLED.variant(
    "The kernel slowed the sampling, so times are too low.", _SLOWER, FLAW
)
