"""The audit file: its keys, and how it is loaded."""
