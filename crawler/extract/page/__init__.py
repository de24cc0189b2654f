"""Reads an HTML page: its links, text, Markdown and metadata."""
