"""Polls a database's sessions, and joins them to the samples by thread.

`observer` and `roles` load the rest only for a target that is a database.

May import what `observers` may.
"""
