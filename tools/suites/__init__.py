"""A module for each suite of tools/bench.py."""
