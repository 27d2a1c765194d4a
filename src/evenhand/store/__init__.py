"""Run folders: their format, and the only code that writes them."""
