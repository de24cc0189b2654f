"""Links that only a part of a page, or unusual elements, should give. Scrapy finds these."""

from collections.abc import Callable

from scrapy.http import HtmlResponse
from scrapy.linkextractors.lxmlhtml import LxmlLinkExtractor
from scrapy.utils.response import get_base_url

from crawler import urls
from crawler.extract.page.html import Page
from crawler.items import Link
from crawler.seeds.seed import Seed


class SelectedLinks(LxmlLinkExtractor):
    """Tests of the URL are left to `policy.rules`, which can say why it refuses one."""

    def __init__(self, seed: Seed, process_value: Callable[[str], str | None] | None) -> None:
        super().__init__(
            restrict_xpaths=seed.restrict_xpaths,
            restrict_css=seed.restrict_css,
            tags=("a", "area") if seed.tags is None else seed.tags,
            attrs=("href",) if seed.attrs is None else seed.attrs,
            deny_tags=seed.deny_tags,
            deny_attrs=seed.deny_attrs,
            unique=seed.unique,
            strip=seed.strip,
            process_value=process_value,
            restrict_text=seed.restrict_text,
            deny_extensions=(),
        )

    def of(self, page: Page) -> list[Link]:
        body = page.source.encode(page.encoding, "xmlcharrefreplace")
        response = HtmlResponse(page.url, body=body, encoding=page.encoding)
        if get_base_url(response) == page.url:  # Scrapy looks for <base> only near the top.
            response = response.replace(url=page.base)
        found = self.extract_links(response)
        return [
            Link(url, " ".join(link.text.split()), link.nofollow)
            for link in found
            if (url := urls.resolve(page.base, link.url))
        ]
