"""What a run's pages say, and how they look as HTML, Markdown and terminal text."""
