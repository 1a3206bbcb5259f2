"""The page about a run's many hosts. Of `fleet`, it imports only `results`."""
