"""A part of a page as Markdown."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from string import ascii_lowercase
from urllib.parse import quote

from turbohtml import Element, Markdown, Text

from crawler.extract.main_text.names import Name, name_of
from crawler.extract.page import code_blocks, formulas, layout, requisites

_LONGEST_TITLE = 100
_DEEPEST = 100
_MOST_COLUMNS_PADDED = 50
_OF_A_TABLE = ("tbody", "thead", "tfoot", "caption", "tr", "td", "th")
_AS_IT_IS = {"pre", "code", "kbd", "samp", "tt", layout.VERBATIM}
_AROUND_BLOCKS = (
    ":is(code, font, span, b, strong, i, em):has(> pre, > ul, > ol, > div, > p, > table)"
)
_OF_A_NOTE = re.compile(r"(?<![\w-])(?:alert|custom-block|notice|notecard)(?![\w-])")
_TITLE = re.compile(r"title|head|label", re.I)
_NOT_IN_AN_ID = re.compile(r"[^\w.:-]")


def markdown_of(root: Element, resolve: Callable[[str], str | None]) -> str:
    """Returns a tree as Markdown.

    `resolve` gives a link's absolute URL, or None if it must not be a link. Changes the tree.
    """
    for heading in list(root.iter_elements(layout.HEADINGS)):
        if heading.text.strip() or heading.select_one("img"):
            _add_id(heading)
        else:
            heading.extract()
    for pre in list(root.iter_elements("pre")):
        _make_plain_code(pre)
    for lettered in root.select("ol[type]"):
        _write_out_letters(lettered)
    for box in list(root.iter_elements(("div", "aside", "details"))):
        _set_off_if_a_note(box)
    for element, name, target in [
        *((link, "href", link.attr("href")) for link in root.iter_elements("a")),
        *((picture, "src", requisites.source_of(picture)) for picture in root.iter_elements("img")),
    ]:
        is_empty = name == "href" and not (element.text.strip() or element.select_one("img"))
        if url := target and not is_empty and resolve(target):
            element.attrs[name] = url
        elif name == "href":
            element.unwrap()
        else:
            element.replace_with(Text(element.attr("alt") or ""))
    for table in list(root.iter_elements("table", include_self=True)):
        if not _is_of_data(table):
            _make_boxes_of(table)
        else:
            layout.fill_spans(table)
            _pad_rows(table)
    for emphasis in list(root.iter_elements(_MARKS)):
        is_beside_another = getattr(emphasis.previous_sibling, "tag", "") in _MARKS
        if is_beside_another or not emphasis.text.strip():
            emphasis.unwrap()
    # What holds a term and its definition would otherwise run them together.
    for term in list(root.iter_elements(("dt", "dd"))):
        term.tag = "div"
    for node in [each for each in root.descendants if isinstance(each, Text)]:
        if "\xa0" in node.data:  # It would become an entity.
            node.data = node.data.replace("\xa0", " ")
        if "\\" in node.data and _AS_IT_IS.isdisjoint(_tags_around(node)):
            formulas.from_source(node)
    # It would put the blocks in an inline element on one line.
    for inline in root.select(_AROUND_BLOCKS):
        inline.tag = "div"
    _flatten(root)
    return root.to_markdown(_OPTIONS)


def _tags_around(text: Text) -> Iterator[str]:
    return (box.tag for box in text.ancestors if isinstance(box, Element))


def _add_id(heading: Element) -> None:
    """Writes `{#id}` after it, as Pandoc does. The id may be its anchor's, or its section's."""
    if not (words := heading.text.strip()) or heading.closest("td, th, a"):
        return
    anchors = [heading, *heading.select("a[name], a[id], span[id]")[:1]]
    for link in heading.select('a[href^="#"]'):
        if link.text.strip() == words and not re.match("#[/!]", link.attr("href") or ""):
            del link.attrs["href"]  # It leads to itself, or back to the table of contents.
    before = heading.previous_sibling
    if isinstance(before, Element) and before.tag == "a" and not before.text:
        anchors.append(before)
    for box in islice(heading.ancestors, 5):
        if isinstance(box, Element) and "sect" in f"{box.tag} {box.attr('class')}":
            if words.startswith(next(box.stripped_strings, "\0")):
                anchors.append(box)
            break
    if name := next(filter(None, (each.attr("id") or each.attr("name") for each in anchors)), None):
        escaped = _NOT_IN_AN_ID.sub(lambda sign: quote(sign[0], safe="", errors="replace"), name)
        heading.extend([Text(" "), layout.verbatim(f"{{#{escaped}}}")])


def _make_plain_code(pre: Element) -> None:
    language = code_blocks.language_of(pre)
    for line in pre.select("div, p, li"):  # Some highlighters make a block of each line.
        if not (line.text.endswith("\n") or line.select_one("br, div, p, li")):
            after = line.next_sibling
            line.append(Text("" if after is not None and after.text[:1] == "\n" else "\n"))
    for line_break in pre.select("br"):
        line_break.replace_with(Text("\n"))
    code = Element("code", {"class": f"language-{language}"} if language else {})
    code.set_text(pre.text)
    pre.clear()
    pre.append(code)


def _write_out_letters(ordered: Element) -> None:
    """Puts its letter before each item, since Markdown has only numbers and a text may cite (b)."""
    labels = _LIST_LABELS.get((kind := ordered.attr("type") or "").lower(), ())
    items = [each for each in ordered.children if getattr(each, "tag", "") == "li"]
    start = int(first) if (first := ordered.attr("start") or "1").isdecimal() else 1
    if not 0 < start <= len(labels) - len(items) + 1:
        return
    for item, label in zip(items, labels[start - 1 :], strict=False):
        if words := next(
            (n for n in item.descendants if isinstance(n, Text) and n.data.strip()), None
        ):
            words.data = f"{label.upper() if kind.isupper() else label}. {words.data.lstrip()}"
    ordered.replace_with(Element("ul", children=list(ordered.children)))


def _set_off_if_a_note(box: Element) -> None:
    """Makes a quote of a note, a warning or a fold, with its title in bold."""
    names = f"{box.attr('class')} {box.attr('role')}".lower()
    is_note = name_of(box) is Name.NOTE and not re.search("(foot|end)note", names)
    is_note = is_note or box.attr("role") == "note" or bool(_OF_A_NOTE.search(names))
    is_note = is_note and bool(box.text.strip()) and not box.select_one("h1, h2")
    if is_note and not box.closest("blockquote, td, th"):
        box.tag = "blockquote"
        if len(rows := box.select("tr")) == 1 and (table := rows[0].closest("table")):
            _make_boxes_of(table)  # It only puts a sign beside the text.
    elif box.tag != "details":
        return
    first = next((each for each in box if each.text.strip()), None)
    if not isinstance(first, Element) or len(words := first.text.strip()) > _LONGEST_TITLE:
        return
    is_title = first.tag == "summary" or _TITLE.search(first.attr("class") or "")
    if is_title and not first.select_one("a, code, h2, h3, h4") and words != box.text.strip():
        first.replace_with(Element("p", children=[Element("b", children=[Text(words)])]))


def _flatten(root: Element) -> None:
    """Lifts what is nested very deeply.

    turbohtml leaves out what lies too deep, as the posts after many unclosed tables do.
    """
    waiting = [(root, 0)] if root.select_one(_DEEP) else []
    while waiting:
        box, depth = waiting.pop()
        waiting += ((child, depth + 1) for child in box if isinstance(child, Element))
        if depth > _DEEPEST and box.tag == "div":
            box.insert_before(Element("div"))
            box.insert_after(Element("div"))
            box.unwrap()


def _is_of_data(table: Element) -> bool:
    rows = table.select("tr")
    is_all_in_cells = all(
        getattr(each, "tag", "") in _OF_A_TABLE or not each.text.strip() for each in table
    )
    return bool(rows) and is_all_in_cells and all(map(layout.is_a_row_of_data, rows))


def _make_boxes_of(table: Element) -> None:
    """Turns a table into plain boxes.

    It lays a page out, or holds code, which no cell in Markdown can.
    """
    parts = [part for part in table.iter_elements(_OF_A_TABLE) if part.closest("table") == table]
    for part in (table, *parts):
        part.tag = "div"


def _pad_rows(table: Element) -> None:
    """Gives all rows the same number of cells.

    turbohtml would write a table as HTML if its rows differ in length.
    """
    widths = {row: len(row.select("td, th")) for row in table.select("tr")}
    widest = min(max(widths.values()), _MOST_COLUMNS_PADDED)
    for row, width in widths.items():
        row.extend(Element("td") for _ in range(widest - width))


def _emphasis(mark: str, _: Element, text: str) -> str:
    """Puts emphasis marks around a text.

    turbohtml would write HTML around Chinese and Russian. Beside a sign, marks may not count.
    """
    words = text.strip()
    is_safe = words[:1].isalnum() and words[-1:].isalnum() and "\n" not in words
    return text.replace(words, f"{mark}{words}{mark}", 1) if is_safe else text


def _verbatim(element: Element, _: str) -> str:
    return element.text.replace("|", r"\|") if element.closest("td, th") else element.text


_DEEP = " > ".join(["*"] * 30)
_ONES = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_LIST_LABELS = {
    "a": list(ascii_lowercase),
    "i": ["x" * (number // 10) + _ONES[number % 10] for number in range(1, 40)],
}
_MARKS = {"strong": "**", "b": "**", "em": "*", "i": "*"}
_OPTIONS = Markdown(
    tables=Markdown.Tables(cell_blocks="text"),
    converters={
        layout.VERBATIM: _verbatim,
        **{tag: partial(_emphasis, mark) for tag, mark in _MARKS.items()},
    },
)
