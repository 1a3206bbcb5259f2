"""The quick way to the usual stacks of x86-64: those that plain unwind data leads to their root.

perf takes a tenth of a millisecond for each, twice over, and prints it in full. So we follow them
ourselves, and perf names each address once. It unwinds all the other stacks as ever.
Of perf's folders it may import only `chains` and `stream`.
"""
