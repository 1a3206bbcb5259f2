"""What the collection's plugins do on the controller. Needs nothing beyond ansible-core.

May import all of `fleet` but `symbolize`.
"""
