"""Changes of trust and policies: how they are signed, followed, recorded and judged."""
