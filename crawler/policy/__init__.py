"""Decisions about where to go. Pure: no network, no Redis, no store."""
