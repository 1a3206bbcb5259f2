"""Judges a profile against what the kernel says that the target did."""

from __future__ import annotations

from collections.abc import Iterator

from profremote.contract.findings import GOOD, Finding, of_run, of_samples
from profremote.contract.options import Options
from profremote.contract.wording import worded
from profremote.profile.comparison.kernel_time import is_kernel_only
from profremote.profile.model import CPU_TIME, HELD, WAITING_TIME, Profile
from profremote.recorder.checks import advice
from profremote.recorder.checks.capture import Capture
from profremote.recorder.checks.cpu_time import Usage as Usage
from profremote.recorder.checks.cpu_time import check_cpu_time, format_ns
from profremote.recorder.checks.margin import check_margin
from profremote.recorder.checks.replaced import replaced_binaries
from profremote.recorder.journal import Journal
from profremote.units import NS_PER_SECOND, format_duration, format_size

_SYSTEM_NOTED, _SYSTEM_DEGRADES = 0.25, 0.75
_LEAST_JUDGED_NS = NS_PER_SECOND // 10
_MOST_IDLE_NS = NS_PER_SECOND // 50
_SHELL_STATUSES = {126: " (not executable)", 127: " (command not found)"}


def judge(capture: Capture, journal: Journal, options: Options) -> list[Finding]:
    profile, usage = capture.profile, Usage.of(journal)
    found = [*journal.findings, *_ending(journal, options)]
    if not profile.sample_count:
        cause, fix = _why_no_samples(capture, journal, options, usage)
        return [of_samples.NO_SAMPLES(cause=cause, fix=fix), *found]
    found += check_margin(capture, usage, options)
    found += replaced_binaries(capture)
    if usage and CPU_TIME in profile.metrics:
        found += check_cpu_time(capture, usage, options)
        if profile.metrics[0] != WAITING_TIME and not capture.includes_system_time:
            found += _system_time(profile, options, usage)
        if profile.metrics[0] == CPU_TIME and journal.has_workload:
            found += _waiting(profile, options, usage)
    return found


def _work(journal: Journal) -> str:
    return "workload" if journal.has_workload else "launched command"


def _why_no_samples(
    capture: Capture, journal: Journal, options: Options, usage: Usage | None
) -> tuple[str, str]:
    recording = capture.profile.recordings[0]
    event = recording.event or "the timer"
    if usage is None:
        return "the recording ended before any reached the disk", "Record again."
    elapsed = format_ns(usage.elapsed_ns)
    if journal.workload_status and usage.cpu_ns < _LEAST_JUDGED_NS:
        return f"the {_work(journal)} failed after {elapsed}", "Correct it, and record again."
    for finding in capture.profile.verdict.findings:
        if finding.is_a(of_run.PARTLY_READ):
            return "the profiler's data could not be read", finding.fix
        if finding.is_a(of_samples.LOST_SAMPLES) and usage.cpu_ns >= _MOST_IDLE_NS:
            return "they were dropped while the profiler was held up", finding.fix
    if HELD in capture.profile.metrics:
        cause = f"the target touched no fresh memory during the {elapsed} of the recording"
        return cause, "Record for longer, or while it grows."
    if not options.measuring.running:
        cause = f"the target began no wait during the {elapsed} of the recording"
        return cause, worded("Use {--mode wall}.")
    if options.event and not ("clock" in options.event or "cycles" in options.event):
        return f"the event {event} never occurred in the target", worded("Try without {--event}.")
    if is_kernel_only(recording) and usage.system_ns < _LEAST_JUDGED_NS <= usage.user_ns:
        cause = f"the target ran in user space, which {event} leaves out"
        return cause, worded("Leave out {--event}.")
    if usage.user_ns >= _LEAST_JUDGED_NS:
        return (
            f"the target used {format_ns(usage.user_ns)} of user time, but {event} never fired",
            capture.fix_for_silence or _fix_for_silence(options),
        )
    if usage.system_ns >= _LEAST_JUDGED_NS and not recording.kernel_recorded:
        return (
            f"the target spent its {format_ns(usage.system_ns)} of CPU time in the kernel",
            advice.see_the_kernel(options),
        )
    if usage.cpu_ns >= _MOST_IDLE_NS:
        return (
            f"the target used only {format_ns(usage.cpu_ns)} of CPU time in {elapsed}",
            "Give it more work"
            + (worded(", or raise {--frequency}.") if _may_be_faster(options, usage) else "."),
        )
    for finding in journal.findings:
        if finding.is_a(of_run.TARGET_STARTED) and finding.grade != GOOD:
            return "the work was done by processes that began later", finding.fix
    idle = f"the target was idle during the {elapsed} of the recording"
    if journal.has_workload:
        may_drop = not options.before and advice.accepts(options, before="true")
        return idle, (
            "Check in workload.log that the workload ran and reached this target, and that no "
            "cache answered for it" + worded(" ({--before} can drop one)") * may_drop + "."
        )
    if options.has_trigger or (options.launch and not options.launches_daemon):
        return idle, "Record while it is busy."
    fix = worded("Record while it is busy, or give a {--workload} that makes it so")
    return idle, fix + (worded(" in place of {--duration}.") if options.duration else ".")


def _may_be_faster(options: Options, usage: Usage) -> bool:
    if usage.hardly_ran:
        return False
    return bool(options.frequency) and advice.accepts(options, frequency=options.frequency + 1)


def _fix_for_silence(options: Options) -> str:
    if options.profiler != "perf":
        return advice.use_perf(options) + "."
    if "cycles" in options.event:
        return worded("Leave out {--event}: a virtual machine's counters may never fire.")
    if options.frequency:
        return worded("Leave out {--frequency}, so that the rate follows the work.")
    if not advice.is_root():
        return "Record with sudo, which also sees threads that end before their first sample."
    if options.scope == "process":
        return worded("Leave out {--scope}, to see threads that end before their first sample.")
    return "Look for CPU steal on a virtual machine, and record again."


def _system_time(profile: Profile, options: Options, usage: Usage) -> Iterator[Finding]:
    share = usage.system_ns / (usage.cpu_ns or 1)
    unrecorded = not profile.recordings[0].kernel_recorded
    if unrecorded and share >= _SYSTEM_NOTED and usage.system_ns >= _LEAST_JUDGED_NS:
        time, fix = format_ns(usage.system_ns), advice.see_the_kernel(options)
        yield of_samples.SYSTEM_TIME(
            share=share, time=time, fix=fix, worse=share >= _SYSTEM_DEGRADES
        )


def _waiting(profile: Profile, options: Options, usage: Usage) -> Iterator[Finding]:
    if not usage.exact:  # The samples then know of time that the count has missed.
        uncounted = max(sum(profile.samples.weights[0]) - usage.cpu_ns, 0)
        usage = usage._replace(user_ns=usage.user_ns + uncounted)
    if usage.hardly_ran and (how := advice.record_waits(options)):
        yield of_samples.MOSTLY_WAITING(
            cpu=format_ns(usage.cpu_ns), elapsed=format_ns(usage.elapsed_ns), how=how
        )


def _ending(journal: Journal, options: Options) -> Iterator[Finding]:
    work, less = _work(journal), advice.record_less(options)
    if status := journal.workload_status:
        meaning = _SHELL_STATUSES.get(status, "")
        yield of_run.WORKLOAD_FAILED(work=work, status=f"{status}{meaning}")
    if journal.ended_by == "stopped":
        yield of_run.INTERRUPTED()
    reasons = {
        "terminated": (
            "something on the host sent the recorder SIGTERM or SIGINT",
            "Look in the host's log for a shutdown or a job that ends processes, and record again.",
        ),
        "workload_lost": (
            "the workload, which ran on another host, was cut short",
            "The run's error has the cause. Correct it, and record again.",
        ),
        "controller_lost": ("the controller was lost", "Record again."),
        "recorder_killed": (
            "the recorder was killed. Its last seconds are missing, and so is the CPU check",
            advice.LOOK_FOR_OOM,
        ),
        "max_duration": (
            worded("it reached {--max-duration}") + f" ({format_duration(options.max_duration)})",
            worded(
                "Raise {--max-duration}, or see in workload.log why the {work} did not end.",
                work=work,
            ),
        ),
        "max_size": (
            worded("its raw data reached {--max-size}") + f" ({format_size(options.max_size)})",
            worded("Raise {--max-size}, or {less}.", less=less),
        ),
        "max_memory": (
            worded("it reached {--max-memory}") + f" ({format_size(options.max_memory)})",
            worded("Raise {--max-memory}, or {less}.", less=less),
        ),
        "disk_full": (f"{options.work_dir} was nearly full", advice.FREE_SPACE),
    }
    if journal.ended_by in reasons:
        cause, fix = reasons[journal.ended_by]
        yield of_run.ENDED_EARLY(cause=cause, fix=fix)
