"""What the filters do to a profile's stacks, and to its verdict.

May import the model, `unnamed` and `verdict`.
"""
