"""`compare`: systems side by side, on the same pairs. No torch."""
