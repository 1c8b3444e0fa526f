"""From files to a run's pairs: finding the splits, reading their rows, and dividing them."""
