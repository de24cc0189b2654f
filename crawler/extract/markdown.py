"""A part of a page as Markdown."""

from collections.abc import Callable

from turbohtml import Element, Markdown, Text

from crawler.extract import layout

_OPTIONS = Markdown(tables=Markdown.Tables(cell_blocks="text"))
_OF_A_TABLE = ("tbody", "thead", "tfoot", "caption", "tr", "td", "th")


def markdown_of(root: Element, resolve: Callable[[str], str | None]) -> str:
    """`resolve` gives a link's absolute URL, or None if it must not be a link. Changes the tree."""
    for element, name in [
        *((link, "href") for link in root.iter_elements("a")),
        *((picture, "src") for picture in root.iter_elements("img")),
    ]:
        if url := (target := element.attr(name)) and resolve(target):
            element.attrs[name] = url
        elif name == "href":
            element.unwrap()
        else:
            element.replace_with(Text(element.attr("alt") or ""))
    for table in list(root.iter_elements("table", include_self=True)):
        if not all(map(layout.is_a_row_of_data, table.iter_elements("tr"))):
            _make_boxes_of(table)
    # What holds a term and its definition would otherwise run them together.
    for term in list(root.iter_elements(("dt", "dd"))):
        term.tag = "div"
    return root.to_markdown(_OPTIONS)


def _make_boxes_of(table: Element) -> None:
    """It lays a page out, or holds code, which no cell in Markdown can."""
    parts = [part for part in table.iter_elements(_OF_A_TABLE) if part.closest("table") == table]
    for part in (table, *parts):
        part.tag = "div"
