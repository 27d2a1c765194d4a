"""Left joins over any sources, in bounded memory."""
