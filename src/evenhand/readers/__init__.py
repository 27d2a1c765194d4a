"""Files, URLs, queries and frames, read as batches of Arrow columns."""
