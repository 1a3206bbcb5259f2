"""One recording, from the request to the stored result.

May import `observers`, `readiness` and below.
"""
