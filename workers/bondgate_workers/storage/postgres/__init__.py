"""Stores in PostgreSQL. Import these modules only for a home with `store_url`, since psycopg is an extra."""
