"""The order of rows, and the loaders that follow it."""
