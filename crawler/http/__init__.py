"""An HTTP/1.1 client that reads what browsers read. It knows neither Scrapy nor Redis."""
