"""Organizations: a tree whose policies limit the action policies of everything below them."""
