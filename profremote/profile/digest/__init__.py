"""What the fleet page keeps of one host's profile. Making it is most of the page's work.

May import all of `profile` but `diff` and `readers`.
"""
