"""Reading the numbers, units and names of a text, with no model."""
