"""One zip for a vendor or a colleague: what goes in, what is taken out, and its index page.

May import `schedules` and below.
"""
