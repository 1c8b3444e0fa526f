"""The training loop and its parts. Start with `trainer`."""
