"""Judges a profile, whichever profiler made it, and words the advice. Leaves the host alone.

May import `target` and below.
"""
