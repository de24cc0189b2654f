"""Reads the text of files. This code runs in child processes."""
