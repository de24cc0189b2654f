"""An HTTP/1.1 client for the plain case. It knows neither Scrapy nor Redis."""
