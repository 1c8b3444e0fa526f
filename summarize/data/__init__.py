"""Files become rows, pairs and splits. No torch."""
