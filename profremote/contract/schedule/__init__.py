"""What the controller and a host must agree on about schedules.

May import the rest of `contract`.
"""
