"""Benchmarks and sweeps. Besides the tests, only these import peer libraries."""
