"""Reads a page: in a worker, in a parser process if the page is heavy, or for `reread`."""

from typing import Any, NamedTuple, Self

from crawler.chunks.shapes import MOST_SHAPES
from crawler.extract.language import language_of
from crawler.extract.page import requisites
from crawler.extract.page.emptiness import Emptiness, emptiness
from crawler.extract.page.html import Page
from crawler.items import Link
from crawler.seeds.read_options import ReadOptions

# A page's weight is counted in tags. Up to this, it takes about a second at worst.
_HEAVY = 150_000
_BYTES_A_TAG = 100
_WEIGHT_OF_AN_OPEN_TAG = 20
_FEW_TAGS = 2000


def read_page(page: Page, options: ReadOptions) -> dict[str, Any]:
    """Returns the fields of its record, and `shapes` for its findings.

    It uses up the page's tree, so ask for links first.
    """
    said = page.metadata(with_byline=True)
    more = dict[str, Any]()
    if options.fields or options.rows:
        from crawler.extract.page.fields import pick_fields, pick_rows

        if options.rows:
            more["rows"] = pick_rows(page.markup(), options.rows, options.fields or {})
        else:
            more["fields"] = pick_fields(page.markup(), options.fields or {})
    text = page.main_text(options.content_css)
    more["shapes"] = page.shapes[:MOST_SHAPES]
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


class ParseOptions(NamedTuple):
    """What a crawl needs from a page, beside the fields of its record."""

    agent: str  # Whose robots tags count.
    unique_links: bool = True
    routes: bool = False  # Its links to hash routes. Without, it is checked for being a shell.
    commands: bool = False
    requisites: bool = False


class PageReading(NamedTuple):
    """All that a crawl takes from a page. It holds only JSON's types, so a child can return it."""

    fields: dict[str, Any]
    main_text: str  # Even where `content_css` chooses another.
    links: list[Link]
    robots_tags: list[str]
    refresh_target: str | None
    commands: dict[str, str]
    requisites: list[str]
    is_shell: bool
    buttons: str

    @classmethod
    def of(cls, page: Page, options: ReadOptions, parse_options: ParseOptions) -> Self:
        tags = page.robots_tags(parse_options.agent)
        refresh_target = page.refresh_target()
        links = page.links(parse_options.unique_links) + (
            page.routes() if parse_options.routes else []
        )
        commands = page.commands() if parse_options.commands else {}
        buttons = "" if options.content_css else page.buttons()
        fields = read_page(page, options)
        text = page.main_text() if options.content_css else fields["content"]
        needed = (
            requisites.in_page(page.source, page.base, page.encoding)
            if parse_options.requisites
            else []
        )
        is_shell = not parse_options.routes and emptiness(page, text) >= Emptiness.LIKELY
        return cls(fields, text, links, tags, refresh_target, commands, needed, is_shell, buttons)


def is_heavy(body: bytes, options: ReadOptions | None = None) -> bool:
    """Whether reading this page might take seconds. Tags cost most, and open ones nest."""
    tags = body.count(b"<")
    weight = len(body) // _BYTES_A_TAG + tags
    if tags > _FEW_TAGS:
        weight += _WEIGHT_OF_AN_OPEN_TAG * max(tags - 2 * body.count(b"</"), 0)
    is_read_again = options and any(options._replace(ocr=None))
    return weight * (3 if is_read_again else 1) > _HEAVY
