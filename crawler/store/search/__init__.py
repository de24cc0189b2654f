"""Full-text search, and the marking of duplicates."""
