"""The one way in: any source as validated batches of `Rows`."""
