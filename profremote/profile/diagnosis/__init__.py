"""Says what limits the server: a module of rules for each source, and their `ranking`.

A rule reads one recording's profile, and says nothing that its figures do not support.

May import the rest of `profile` but `comparison`, `diff` and `readers`.
"""
