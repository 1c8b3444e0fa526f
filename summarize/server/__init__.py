"""Summaries over HTTP, by the Hugging Face summarization API."""
