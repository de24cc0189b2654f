"""Two XML formats of our users' countries: FictionBook, and China's OFD (GB/T 33190)."""

import posixpath
import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from crawler.errors import Fault, FetchError
from crawler.extract.documents.blocks import Block, Heading, Paragraph, Place, Table, contents_of
from crawler.extract.documents.contents import Contents
from crawler.extract.xml import local_name, parse

_SAME_LINE = 1.5  # Millimetres.


def read_fictionbook(root: Any, as_markdown: bool) -> Contents:
    blocks = (block for body in root.iterfind("{*}body") for block in _in_section(body, 1))
    about = "{*}description/{*}title-info/{*}"
    parts = (
        root.findtext(f"{about}author/{{*}}{part}-name") for part in ("first", "middle", "last")
    )
    annotation = root.find(f"{about}annotation")
    return contents_of(blocks, as_markdown)._replace(
        title=root.findtext(f"{about}book-title"),
        author=" ".join(filter(None, parts)),
        language=root.findtext(f"{about}lang"),
        description=None if annotation is None else _words(annotation),
    )


def _in_section(section: Any, level: int) -> Iterator[Block]:
    for element in section.iterchildren("{*}*"):
        name = local_name(element)
        if name == "title":
            yield Heading(level, " ".join(map(_words, element.iterchildren("{*}*"))))
        elif name == "table":
            yield Table([list(map(_words, row.iterchildren("{*}*"))) for row in element])
        elif name in ("p", "v", "subtitle", "text-author", "date"):
            yield Paragraph(_words(element))
        else:
            yield from _in_section(element, level + (name == "section"))


def _words(element: Any) -> str:
    return " ".join("".join(element.itertext()).split())


def read_ofd(data: bytes, as_markdown: bool) -> Contents:
    archive = zipfile.ZipFile(BytesIO(data))
    root = parse(archive.read("OFD.xml"))
    blocks: list[Block] = []
    pages = 0
    for entry in root.iter("{*}DocRoot"):
        path = _path("", entry.text)
        document = parse(archive.read(path))
        templates = {
            t.get("ID"): _path(path, t.get("BaseLoc")) for t in document.iter("{*}TemplatePage")
        }
        for listed in document.iter("{*}Page"):
            page = parse(archive.read(_path(path, listed.get("BaseLoc"))))
            used = (templates.get(each.get("TemplateID")) for each in page.iter("{*}Template"))
            layers = [*(parse(archive.read(name)) for name in used if name), page]
            pages += 1
            blocks += Place(f"page {pages}"), *map(Paragraph, _lines_of(layers))
    contents = contents_of(blocks, as_markdown)
    return contents._replace(
        title=root.findtext(".//{*}Title"),
        author=root.findtext(".//{*}Author"),
        published=root.findtext(".//{*}CreationDate"),
        page_starts=[start for start, _ in contents.places],
        places=(),
        problem=None if contents.text else FetchError(Fault.NOT_READ, "its pages are pictures"),
    )


def _lines_of(layers: list[Any]) -> Iterator[str]:
    """Yields a page's lines from the top. A form has its labels and its values in two layers."""
    pieces = []
    for drawn in (each for layer in layers for each in layer.iter("{*}TextObject")):
        left, top, width, _ = map(float, drawn.get("Boundary", "0 0 0 0").split())
        for code in drawn.iter("{*}TextCode"):
            x = left + float(code.get("X", 0))
            pieces.append((top + float(code.get("Y", 0)), x, left + width, code.text or ""))
    lines: list[list[tuple[float, float, float, str]]] = []
    for piece in sorted(pieces):
        if not lines or piece[0] - lines[-1][0][0] > _SAME_LINE:
            lines.append([])
        lines[-1].append(piece)
    for line in lines:
        text = ""
        end = 0.0
        for _, start, right, words in sorted(line, key=lambda piece: piece[1]):
            text += f" {words}" if start > end + _SAME_LINE else words
            end = right
        yield text


def _path(source: str, target: str) -> str:
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(source), target.strip()))[1:]
