"""What recording costs the target: a module for each group of rows, and their instruments."""
