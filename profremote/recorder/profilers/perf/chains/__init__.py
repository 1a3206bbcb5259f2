"""Frame pointers in place of stack copies, on x86-64, for as long as they give the same stacks.

A sample then has the kernel's chain, the registers and the top of the stack. Each frame that is
kept is one that the unwind data vouches for: a stack can come out short, but not wrong.
Of perf's folders it may import only `stream`.
"""
