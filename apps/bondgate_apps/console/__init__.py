"""The web console: one operator's `Gate`, in a browser on the same machine. It has no rules of its own."""
