"""Converts what earlier releases have stored, once. No other package knows an old format.

Each step may be cut short or run twice. The one exception is the Bloom layout of Redis format 1
(frontier/lua/bloom_format_1.lua): under the add-on, no store could fill a filter again.
"""
