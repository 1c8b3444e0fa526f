"""`predict`: any number of texts, in constant memory."""
