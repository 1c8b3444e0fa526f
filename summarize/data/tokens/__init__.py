"""Texts become token ids in flat arrays, with a count of what was cut or lost. No torch."""
