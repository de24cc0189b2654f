"""The fields of a page's record that come from its HTML, in a crawl and in `reread` alike."""

from typing import Any

from crawler.extract.language import language_of
from crawler.extract.page.html import Page
from crawler.seeds.read_options import ReadOptions


def read_page(page: Page, options: ReadOptions) -> dict[str, Any]:
    """Uses up the page's tree, so ask for its links first."""
    said, more = page.metadata(with_byline=True), dict[str, Any]()
    if options.fields:
        from crawler.extract.page.fields import pick_fields

        more["fields"] = pick_fields(page.markup(), options.fields)
    text = page.main_text(options.content_css)
    if options.markdown:
        more["markdown"] = page.markdown(options.content_css)
    return {
        "title": page.title,
        "content": text,
        "language": language_of(text or page.title, said.language),
        "published": said.published,
        "author": said.author,
        "description": said.description,
        "canonical": page.canonical,
        **more,
    }
