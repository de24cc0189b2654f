"""Keeps Redis in step with the store, for workers and commands alike.

Seeds, passes, pauses and drops go one way: they are written to the store, and then published.
"""
