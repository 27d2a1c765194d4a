"""What a page says and what its reader may see, apart from how it looks."""
