"""Writes records in other formats. registry.py lists them."""
