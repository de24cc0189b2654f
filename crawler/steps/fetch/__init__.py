"""The fetch step. Every request goes out through send.py."""
