"""The programs that people and models use. Each parses, calls and presents."""
