"""The work directory, and using the model in it."""
