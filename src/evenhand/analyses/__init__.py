"""Each analysis is one folder."""
