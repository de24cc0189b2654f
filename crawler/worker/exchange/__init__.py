"""A worker's traffic with Redis."""
