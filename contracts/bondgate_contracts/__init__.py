"""Bondgate's messages and the checks on them. Nothing here does I/O or reads a clock."""
