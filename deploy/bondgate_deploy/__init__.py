"""Making a home, and running the bus and the workers from it."""
