"""Texts in pieces: the chunks of an export, and the passages that search ranks."""
