"""Downloader middlewares of the `sites` spider, in the order that a request meets them."""
