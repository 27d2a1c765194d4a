"""Threshold rules: fitted by fairlearn, stored as small tables, applied row by row."""
