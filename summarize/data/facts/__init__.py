"""Reading the numbers, units and names of a text, with no model."""

from summarize.data.facts.quantities import Number, numbers
from summarize.data.facts.spoken import is_number_word

__all__ = ["Number", "is_number_word", "numbers"]
