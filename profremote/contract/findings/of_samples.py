"""Findings about the samples, their stacks, and the waits between them."""

from profremote.contract.findings import DEGRADED, FLAW, NOTE, NOTE_OR_FLAW, UNUSABLE, Kind

NO_SAMPLES = Kind("no_samples", (UNUSABLE,), "There are no samples: {cause}.")
MISSING_CPU_TIME = Kind(
    "missing_cpu_time",
    (DEGRADED, UNUSABLE),
    "The samples cover only {share:.0%} of the target's time ({comparison}): {cause}.",
)
LATE_TIMER = Kind(
    "late_timer",
    NOTE_OR_FLAW,
    "The host's timer came late, as on a virtual machine whose CPUs are overcommitted, and the "
    "samples lack {share:.0%} of the target's time ({comparison}). Ticks were missed, or that time "
    "went to waking a CPU. The times are scaled to the kernel's count, but code beside a wait may "
    "seem too cheap.",
    "Give the machine its CPUs, or record while its neighbours are quiet.",
)
SHORT_LIVES = Kind(
    "short_lives",
    NOTE_OR_FLAW,
    "{threads} of {target} ended, or ran too little to be sampled. An event on a thread misses its "
    "last moments, which may be {share:.0%} of the time here.",
)
EXCESS_CPU_TIME = Kind(
    "excess_cpu_time", FLAW, "The samples add up to more than the target used ({comparison})."
)
SYSTEM_TIME = Kind(
    "system_time",
    NOTE_OR_FLAW,
    "{share:.0%} of the target's CPU time ({time}) was spent in the kernel, which this profile "
    "does not show.",
)
MOSTLY_WAITING = Kind(
    "mostly_waiting",
    NOTE,
    "The target used {cpu} of CPU in the workload's {elapsed}, so this profile explains little of "
    "that time.",
    "Use {how}. That also shows its waits for locks, disks and the network.",
)
HELD_UP = MOSTLY_WAITING.variant(
    "The target's threads ran for {cpu} and waited within their work for {blocked}. This profile "
    "shows only the running.",
    "{fix}",
)
FEW_SAMPLES = Kind(
    "few_samples",
    NOTE_OR_FLAW,
    "With {samples}, a function's share may be off by up to {margin} points.",
)
WIDE_MARGIN = Kind("wide_margin", FLAW, "A function's share may be off by up to {margin} points.")
LOST_SAMPLES = Kind(
    "lost_samples",
    NOTE_OR_FLAW,
    "The kernel dropped {share:.1%} of the samples ({records}): perf was held up, and did not "
    "empty its buffers in time.",
)
THROTTLED = Kind(
    "throttled", NOTE_OR_FLAW, "The kernel paused sampling {times} for being too frequent."
)
LEFT_CGROUP = Kind(
    "left_cgroup",
    FLAW,
    "{process} left the target's cgroup, where the events were, and is not in the profile.",
    "Use {--scope cpu}, which follows it anywhere.",
)
PULLED_IN_STEP = Kind(
    "pulled_in_step",
    NOTE,
    "Threads woke about as often as the timer ticked. A tick wakes an idle CPU and so pulls such "
    "work into step, which can move a share by {points:.0f} points.",
    "Use {--frequency 499}, and record for a few seconds.",
)
RATE_LOWERED = Kind(
    "rate_lowered",
    NOTE,
    "The host could not deliver {asked:,} Hz, so the rate fell as low as {lowest:,} Hz. The times "
    "allow for that.",
    "For a steady rate, use {steady}.",
)
COUNTER_SHARED = Kind(
    "counter_shared",
    NOTE_OR_FLAW,
    "Other programs use the performance counters too, so {event} had one for only {share:.0%} of "
    "the time. The samples are scaled up to make good.",
)
SAMPLING_LIMIT_LOWERED = Kind(
    "sampling_limit_lowered",
    NOTE,
    "The kernel found the interrupts of {event} slow, and lowered "
    "kernel.perf_event_max_sample_rate from {before:,} to {after:,} until it reboots.",
    "`sysctl kernel.perf_event_max_sample_rate={before}` restores it. Leave out {--event} to keep "
    "it from happening.",
)
CUT_STACKS = Kind(
    "cut_stacks",
    NOTE_OR_FLAW,
    "{share:.0%} of the profile has stacks that stop short of their thread's start, so inclusive "
    "figures are too low. Exclusive ones are right. {causes}",
)
SKIPPED_CALLERS = Kind(
    "skipped_callers",
    NOTE_OR_FLAW,
    "{share:.0%} of the profile has stacks that lack the caller of {functions}, where there is "
    "{lack}. That caller's inclusive figures are too low. Exclusive ones are right.",
)

WAITS_NOT_SAMPLED = Kind(
    "waits_not_sampled",
    NOTE_OR_FLAW,
    "{share:.0%} of the time is in waits whose stack was not taken. Their length and thread are "
    "right; they show as {frame}.",
)
CPU_CONTENTION = Kind(
    "cpu_contention",
    NOTE,
    "For {share:.0%} of the time threads were ready to run but had no CPU, most of all those of "
    "{process}.",
    "Look for a CPU limit on its cgroup, more busy threads than CPUs, or other load on the host.",
)
LOST_SWITCHES = Kind(
    "lost_switches",
    FLAW,
    "The kernel dropped {events}, so some waits are missing and others too long.",
)
FREQUENT_SWITCHES = Kind(
    "frequent_switches",
    NOTE_OR_FLAW,
    "The target waited {rate:,.0f} times a second, and recording each wait costs it a few "
    "microseconds. It ran slower than usual, and its system time is too high.",
    "Keep such recordings short, and take CPU time from one with {--mode cpu}.",
)
WAITS_ESTIMATED = Kind(
    "waits_estimated",
    NOTE,
    "For {time} the target switched too often to time each wait without slowing it, so its "
    "threads were sampled, about every {apart}. A long wait is right to about that much, and "
    "the counts of waits are estimates.",
    "To time every wait, at a few microseconds each, use {--scope process}.",
)
ALL_IDLE = Kind(
    "all_idle",
    FLAW,
    "Every thread of the target was waiting for work, so none is set aside.",
    "Record while it is slow, or profile the process that it waits for.",
)
