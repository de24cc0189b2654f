"""`sites` with a field and an item of its own.

crawler run --spider examples/headings.py https://example.org/
crawler export --name headings
"""

from crawler.spiders.sites import SitesSpider


class HeadingsSpider(SitesSpider):
    name = "headings"

    def filter_link(self, link):
        return not link.nofollow

    def parse_record(self, response, record):
        if record["kind"] == "page":
            record["headings"] = response.css("h1::text, h2::text").getall()
            for address in response.css("a::attr(href)").re(r"^mailto:([^?]+)"):
                yield {"kind": "email", "address": address}
        yield record
