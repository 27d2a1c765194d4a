"""Where every audit stands, on a page, in a terminal and as metrics."""
