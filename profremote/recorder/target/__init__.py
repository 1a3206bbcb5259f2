"""Which processes are meant, their CPU time, and the files that they run. Knows no profiler.

Of the rest of `recorder`, may import `runtimes` and `mappings`.
"""
