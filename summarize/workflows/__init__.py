"""One module for each command, told from top to bottom."""
