"""The FTP handler that any project can name. It is `TreeHandler` under a public name."""

from scrapy.core.downloader.handlers.ftp import FTPDownloadHandler

from crawler.handlers.tree import TreeHandler


class FTPHandler(TreeHandler, FTPDownloadHandler):
    """Scrapy's own, taught to list directories, stream files, pool connections and use TLS."""
