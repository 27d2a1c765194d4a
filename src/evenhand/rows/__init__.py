"""From rows to the count table that every test reads."""
