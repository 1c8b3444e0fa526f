"""From sources to summaries."""
