"""A worker's core: leases in, outcomes out. It knows neither Scrapy nor any spider.

Start with life.py.
"""
