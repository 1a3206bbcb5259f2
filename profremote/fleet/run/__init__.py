"""A run on many hosts: the plan, each host's part, keeping them in step, and the ending.

May import all of `fleet` but `plays`, `share`, `schedules` and `symbolize`.
"""
