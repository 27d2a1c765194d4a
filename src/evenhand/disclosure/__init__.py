"""Which figures a reader may see. A figure is exact or withheld, and never altered."""
