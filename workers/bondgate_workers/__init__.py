"""The workers, and the one loop that runs each of them."""
