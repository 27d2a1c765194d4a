"""Data contracts and scoring keys. Only this package imports Great Expectations."""
