"""The sharded step, the loop and evaluation, for any model and loss."""
