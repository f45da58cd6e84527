"""Other libraries' checkpoints to our parameters."""
