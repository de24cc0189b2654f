"""Joins a worker's core to Scrapy's engine, downloader and scraper."""
