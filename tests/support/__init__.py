"""What the tests share: a running home, forgeries, and sample data."""
