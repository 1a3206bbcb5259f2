"""py-spy, which reads a running Python's stacks from its memory: alone, or beside perf.

It says where threads are. How long they ran is taken from the kernel, because without pausing a
process py-spy often cannot tell a running thread from a sleeping one.

Of the other profilers, may import perf.
"""
