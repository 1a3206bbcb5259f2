"""Code that a runtime generates as it goes: Java's, Node.js's and Python's.

Of the rest of `recorder`, may import `workload` and `mappings`.
"""
