"""Estimates, intervals and tests, as functions of counts and plain numbers."""
