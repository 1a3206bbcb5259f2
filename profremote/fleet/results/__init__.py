"""The run folder, each host's outcome in it, and their summary. Reaches no host.

Imports no other folder of `fleet` but `inventory`.
"""
