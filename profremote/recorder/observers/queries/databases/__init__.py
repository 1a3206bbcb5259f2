"""How to reach each database and ask it, and how to take the literals out of its answers.

Imports nothing else of `recorder`.
"""
