"""Scrapy middlewares: those of `sites`, and in `projects` those of the add-on."""
