"""URL: recognising actions from their names."""
