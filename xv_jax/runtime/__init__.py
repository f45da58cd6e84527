"""Devices and hosts, checkpoints, files, logs and progress."""
