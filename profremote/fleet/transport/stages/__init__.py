"""Programs that are sent to a host as text, to start the recorder there. Python 3.9, no files.

Imports nothing of ours until the bundle has arrived.
"""
