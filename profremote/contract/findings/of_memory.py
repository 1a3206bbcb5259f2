"""Findings about the memory that a target gained."""

from profremote.contract.findings import DEGRADED, NOTE, NOTE_OR_FLAW, UNUSABLE, Kind

_COVERED = "The stacks explain only {share:.0%} of the growth ({held} of {gained}). "
MISSING_MEMORY = Kind(
    "missing_memory",
    (DEGRADED, UNUSABLE),
    _COVERED + "The rest came without a page fault of its own, as with mlock, MAP_POPULATE, "
    "direct I/O, or huge pages that the kernel assembles.",
    "See in /proc/PID/smaps which areas grow, and whether as `Locked` or `AnonHugePages`.",
)
MISSING_WITHOUT_ROOT = MISSING_MEMORY.variant(
    _COVERED + "Without root, pages are missed that a system call fills, that realloc moves, or "
    "that a child shares.",
    "Record with sudo.",
)
MISSING_AFTER_LOSSES = MISSING_MEMORY.variant(
    _COVERED + "Page faults were dropped while the buffers were full.", "{fix}"
)
MEMORY_RETURNED = Kind(
    "memory_returned",
    NOTE,
    "The stacks hold {held} of new memory, but the target {change}: it gave back "
    "older memory, or copied pages that it had shared since a fork.",
    "A cache that renews itself looks like this. A leak's bytes rise with a longer recording.",
)
OLD_PAGES = MEMORY_RETURNED.variant(
    "The stacks hold {held}, but the target {change}. It is too large for all its "
    "pages to be listed at the start, so old ones that faulted again may count as new.",
)
PAGES_PASSED_ON = Kind(
    "pages_passed_on",
    NOTE_OR_FLAW,
    "{share:.0%} of the memory held counts for code that has since freed many of its blocks. "
    "malloc keeps their pages or has passed them on, so a leak may be in other code.",
    "Restart it with MALLOC_TOP_PAD_=0 MALLOC_MMAP_THRESHOLD_=65536, or less if the freed blocks "
    "are smaller, and record again. That slows it.",
)
COLLECTED_HEAP = PAGES_PASSED_ON.variant(
    "{share:.0%} of the memory held may be in the heap of {runtime}. There a page counts for the "
    "code that first touched it, even if that made only garbage.",
    "To see what is kept, use {tool}.",
)
REUSE_UNCHECKED = Kind(
    "reuse_unchecked",
    NOTE,
    "For {share:.0%} of the memory held, it is not known whether the code that first touched it "
    "still has it. If that code frees its blocks, a leak elsewhere may have been given the pages.",
    "To rule that out, make the allocator give freed pages back, which slows it: start it with "
    "MALLOC_CONF=dirty_decay_ms:0 for jemalloc, or MALLOC_TOP_PAD_=0 MALLOC_MMAP_THRESHOLD_=65536 "
    "for glibc.",
)
SHARED_GROWTH = Kind(
    "shared_growth",
    NOTE,
    "A process also came to map {shared} more of shared memory and {files} more of files. "
    "Only private memory counts as held.",
    "`profremote report PATH --metric touched` includes the faults on those.",
)
HELD_AT_PEAK = Kind(
    "held_at_peak",
    NOTE,
    "{processes} exited before the end, so the memory held is that at the largest size seen.",
    "For what is left after some work, end the recording while the process lives.",
)
PAGES_UNREADABLE = Kind(
    "pages_unreadable",
    (DEGRADED, UNUSABLE),
    "The pages of {processes} may not be read, so nothing of theirs counts as held.",
)
LOST_FAULTS = Kind(
    "lost_faults",
    NOTE_OR_FLAW,
    "The kernel dropped {share:.1%} of the page faults' addresses, so code that freed a page may "
    "be charged for whatever took its place.",
)
FAULT_BURSTS = Kind(
    "fault_bursts",
    NOTE,
    "{share:.0%} of the page faults came in bursts that outran the buffer for stacks. They count "
    "for their thread's last stacks before that, if it had any.",
)
FREQUENT_FAULTS = Kind(
    "frequent_faults",
    NOTE,
    "The target had {rate:,.0f} page faults a second, and logging each costs it about a "
    "microsecond. It ran slower than usual.",
    "Keep such recordings short. "
    "`profremote report PATH --metric touched` shows the code that keeps taking fresh memory.",
)
