"""Annotation files to clips, and clips to batches."""
