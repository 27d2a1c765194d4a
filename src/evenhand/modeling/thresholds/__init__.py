"""Fitting threshold rules."""
