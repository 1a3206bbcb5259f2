"""How the target's time divides between running, waiting for a CPU, disk, locks and idle.

The scheduler counts how long each thread ran and how long it waited for a CPU; the rest of the time
it was blocked. A few looks a second tell where, and each such place is unwound only once.

May import what `observers` may.
"""
