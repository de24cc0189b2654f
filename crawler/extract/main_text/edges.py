"""Cuts menus that have no name: lines of links before a page's first prose or after its last."""

import re
from collections.abc import Iterator

from turbohtml import Element, Node, Text

from crawler.extract.main_text import reasons
from crawler.extract.main_text.names import Name, name_of
from crawler.extract.main_text.outline import cut, linked_size
from crawler.extract.page import layout

_BLOCKS = frozenset((*layout.BLOCKS, *layout.AS_DIV, "td", "th", "pre"))
_ANY_BLOCK = ",".join(sorted(_BLOCKS))
_HEADINGS = ",".join(layout.HEADINGS)
_SEPARATORS = re.compile(r" ?[|·•/>»] ?| ")
_LINK_SHARE_OF_A_MENU = 0.6
_LONGEST_CELL = 300
_MOST_LINES = 1000
_Line = tuple[Element, list[Node]]  # A block, and those of its children that stand in one line.


def cut_menus(root: Element, is_marked: bool) -> None:
    """Takes menus off the edges of the text.

    In a container that `is_marked`, what follows a heading or a paragraph is the author's.
    """
    for backwards in (False, True):
        menus = []
        has_other_text = False
        for (block, nodes), _ in zip(_lines(root, backwards), range(_MOST_LINES), strict=False):
            text = " ".join("".join([node.text for node in nodes]).split())
            linked = len(text) if block.closest("a[href]") else linked_size(*nodes)
            if is_a_menu := _is_a_menu(block, text, linked):
                is_authored = _is_introduced(block, root, is_marked)
            elif block.closest(_HEADINGS):
                continue
            else:
                is_prose = len(text) - linked >= reasons.LENGTH_OF_PROSE
                is_authored = is_marked or is_prose or bool(block.closest("p, pre, dl"))
            if is_a_menu and not is_authored:
                menus.append(nodes)
                continue
            has_other_text = True
            if is_authored:
                break
        for nodes in menus if has_other_text else ():  # An index has nothing but links.
            cut(*nodes)


def _lines(root: Element, backwards: bool) -> Iterator[_Line]:
    def children_of(block: Element) -> Iterator[Node]:
        return reversed(block.children) if backwards else iter(block)

    open_blocks = [(root, children_of(root))]
    while open_blocks:
        block, children = open_blocks[-1]
        line: list[Node] = []
        for child in children:
            if isinstance(child, Element) and (
                child.tag in _BLOCKS or child.select_one(_ANY_BLOCK)
            ):
                open_blocks.append((child, children_of(child)))
                break
            if isinstance(child, Element) or (
                isinstance(child, Text) and (line or child.data.strip())
            ):
                line.append(child)
        else:
            open_blocks.pop()
        if line and any(node.text.strip() for node in line):
            yield block, line[::-1] if backwards else line


def _is_a_menu(block: Element, text: str, linked: int) -> bool:
    if not linked or text.endswith((".", "。")) or "@" in text:
        return False
    if linked <= _LINK_SHARE_OF_A_MENU * len(_SEPARATORS.sub(" ", text)):
        return False
    if block.closest(f"{_HEADINGS}, dt, dd, pre") or reasons.is_of_data(block):
        return False
    # A row of data has cells that are not links, and none that is a page.
    row = block.closest("tr")
    cells = row.select("td")[:20] if row else []
    is_short = all(len(cell.text) < _LONGEST_CELL for cell in cells)
    return not (is_short and any(c.text.strip() and not linked_size(c) for c in cells))


def _is_introduced(block: Element, root: Element, is_marked: bool) -> bool:
    for box in (block, *block.ancestors):
        if box == root or not isinstance(box, Element):
            return is_marked and block == root
        if name_of(box) is Name.NOTE:
            return True
        if reasons.is_inside_a_text(box) and (is_marked or box.tag in ("ul", "ol", "p")):
            return True
    return False
