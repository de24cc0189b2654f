"""Starts the passes that are due, ends those that are over, and tells of them."""
