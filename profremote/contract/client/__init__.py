"""The one client of the recorder: the CLI's, a play's job's and a schedule's.

May import the rest of `contract`.
"""
