"""The `profremote` command: a module per subcommand, which parses and prints.

All use of rich is here. It imports `fleet` and below, which do the work.
"""
