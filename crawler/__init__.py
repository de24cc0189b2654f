"""A distributed web and FTP crawler on Scrapy and Redis."""
