"""Jobs that a host runs by itself, at set times or on a trigger, with no controller.

May import `session`, `local` and below.
"""
