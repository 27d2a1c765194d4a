"""Splitting rows, searching the grid and fitting the model."""
