"""Clients for servers of directories and files. They know neither Scrapy nor Redis."""
