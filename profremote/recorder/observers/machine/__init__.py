"""Watches the machine through /proc and /sys, and what the target and others take of it.

May import what `observers` may.
"""
