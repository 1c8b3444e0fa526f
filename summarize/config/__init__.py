"""The settings: their schema, where their values come from, and migrations of stored ones."""
