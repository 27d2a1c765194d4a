"""Drafts of an audit file and a contract, from a data file."""
