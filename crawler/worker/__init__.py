"""What makes a Scrapy process one worker of a crawl, whichever spider it runs."""
