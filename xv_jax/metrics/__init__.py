"""Scores to figures, as each benchmark defines them."""
