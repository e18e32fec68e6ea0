"""`bondgate demo`: the product told as a story, with real processes."""
