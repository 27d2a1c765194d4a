"""Which figures a reader may see."""
