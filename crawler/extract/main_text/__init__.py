"""Tells a page's main text from its boilerplate."""
