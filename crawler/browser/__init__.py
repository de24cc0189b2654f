"""Chromium as a script engine. It has no network: its caller answers every request."""
