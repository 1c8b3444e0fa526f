"""Reading the numbers, units and names of a text, with no model."""

from summarize.data.facts.numerals import is_number_word
from summarize.data.facts.quantities import Number, numbers

__all__ = ["Number", "is_number_word", "numbers"]
