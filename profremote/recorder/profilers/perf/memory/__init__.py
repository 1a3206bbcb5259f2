"""`--mode memory`: which stacks first touched the pages that the target gained and still holds.

The address of every page fault is logged, and a stack is taken at every so many. Such a sample
claims its page until the log shows another fault there. The claims whose pages /proc shows as
resident at the end, and not at the start, are the memory held.

May import `sampling` and `stream`.
"""
