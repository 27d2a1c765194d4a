"""The stages of a run, as plain functions. Flows put them in order."""
