"""The text of a file, whatever it is. This runs in the child processes of `parsers`."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from io import BytesIO
from typing import IO, Any

from w3lib.encoding import html_to_unicode

from crawler.chunks.shapes import MOST_SHAPES, Shape
from crawler.errors import Fault, FetchError
from crawler.extract.documents import archives, mail
from crawler.extract.documents.blocks import Paragraph, contents_of
from crawler.extract.documents.contents import Contents, OverLimit, Unreadable
from crawler.extract.documents.kinds import MAX_DOCUMENT_BYTES, PICTURE, UNREAD, kind_of
from crawler.extract.documents.ocr import Ocr
from crawler.extract.language import language_of_document
from crawler.extract.media_types import type_of_name
from crawler.extract.page.calendar import day_in

MAX_UNPACKED_BYTES = 512_000_000
MAX_MEMBERS = 10_000
MAX_NESTING = 3
MAX_TEXT_CHARACTERS = 10_000_000
_LONGEST_PROPERTY = 1000
# What a program fills in, where the author has given no title.
_NO_TITLE = re.compile(
    r"^(?:untitled|document|presentation|powerpoint \w+|slide|без имени|презентация\b.*|слайд"
    r"|powerpoint 演示文稿|幻灯片|无标题) ?\d*$|^microsoft \w+ - "
    r"|\.(?:docx?|xlsx?|pdf|dvi|indd|cdr)$",
    re.I,
)

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
}


def read(
    file: IO[bytes],
    name: str,
    content_type: str = "",
    as_markdown: bool = False,
    ocr: Ocr | None = None,
) -> dict[str, Any]:
    """Returns the fields of its record, and `pictures` and `shapes` for its findings."""
    reader = _Reader(as_markdown, ocr)
    kind = kind_of(file, name)
    reader.read(file, kind, name, content_type)
    whole = "\n\n".join(reader.texts)
    blank = len(whole) - len(whole.lstrip())
    if reader.shapes:  # A table may begin with an empty cell.
        blank = len(whole[:blank].rstrip("\t"))
    content = whole[blank:].rstrip() if reader.texts else None

    def in_content(marks: Sequence[Any]) -> list[Any]:
        return [[max(start - blank, 0), *rest] for start, *rest in marks if start < len(whole)]

    is_vague = kind in ("txt", "csv", "ole", PICTURE, UNREAD, *_DECOMPRESSORS)
    by_kind = None if is_vague else type_of_name(f"x.{kind}")
    # Such a file is read again after `retry`, so that code wins.
    faults = sorted((fault for fault, _ in reader.errors), key=lambda f: f is not Fault.PARSE_LIMIT)
    own = reader.own
    title = _tidy(own.title)
    details = {
        "title": None if not title or _NO_TITLE.search(title) else title,
        "page_starts": own.page_starts and [min(n, len(content or "")) for n in own.page_starts],
        "places": in_content(reader.places),
        "outline": in_content(reader.outline),
        "pictures": reader.pictures,
        "shapes": reader.shapes[:MOST_SHAPES],
    }
    return {
        "content": content,
        "content_type": by_kind or type_of_name(name) or {"txt": "text/plain"}.get(kind or ""),
        "error": "; ".join(text for _, text in reader.errors[:5]) or None,
        "error_code": faults[0].code if faults else None,
        "language": language_of_document(content or "", own.language),
        "published": day_in(own.published),
        "author": _tidy(own.author),
        "description": _tidy(own.description),
        **({"markdown": _markdown_of(reader)} if as_markdown else {}),
        **{name: value for name, value in details.items() if value},
    }


def _markdown_of(reader: "_Reader") -> str | None:
    """Returns the document's own, and then the text of its attachments."""
    if not reader.own.markdown:
        return None
    lines = (line for text in reader.texts[1:] for line in text.splitlines())
    attached = contents_of(map(Paragraph, lines), as_markdown=True).markdown
    return "\n\n".join(filter(None, (reader.own.markdown, attached)))[:MAX_TEXT_CHARACTERS]


def _tidy(value: str | None) -> str | None:
    return " ".join((value or "")[:_LONGEST_PROPERTY].split()) or None


class _Reader:
    """Gathers text and errors. Its limits hold over an archive and all that is nested in it."""

    def __init__(self, as_markdown: bool, ocr: Ocr | None) -> None:
        self.texts: list[str] = []
        self.errors: list[tuple[Fault, str]] = []
        self.own = Contents("")  # Of the file itself, and not of a member.
        self.pictures: str | None = None
        self.outline: list[tuple[int, int, str]] = []
        self.places: list[tuple[int, str]] = []
        self.shapes: list[Shape] = []
        self._as_markdown = as_markdown
        self._ocr = ocr
        self._characters = self._members = self._unpacked = 0

    def read(self, file: IO[bytes], kind: str | None, name: str, content_type: str) -> None:
        try:
            self._read_as(kind, file, name, content_type, nesting=0)
        except Exception as error:
            cause = _diagnose(error)
            self.errors.insert(0, (cause.fault, str(cause)))

    def _read(self, file: IO[bytes], name: str, content_type: str, nesting: int) -> None:
        self._read_as(kind_of(file, name), file, name, content_type, nesting)

    def _read_as(
        self, kind: str | None, file: IO[bytes], name: str, content_type: str, nesting: int
    ) -> None:
        if kind == "zip":
            archive = zipfile.ZipFile(file)
            if sum(info.file_size for info in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise _too_much_unpacked()
            self._read_members(archives.zip_members(archive), nesting)
        elif kind == "tar":
            self._read_members(archives.tar_members(file), nesting)
        elif kind in ("rar", "7z"):
            self._read_members(archives.rar_or_7z_members(file), nesting)
        elif kind in _DECOMPRESSORS:
            self._read_compressed(_DECOMPRESSORS[kind](file), name, nesting)
        elif kind == "eml":
            self._read_email(_whole(file), nesting, is_own=not nesting)
        elif kind == "mbox":
            for message in mail.messages_in(file):
                self._read_email(message, nesting, is_own=False)
        elif kind == "txt" or (kind == "csv" and _size_of(file) > MAX_TEXT_CHARACTERS):
            text = html_to_unicode(content_type, file.read(4 * MAX_TEXT_CHARACTERS + 4))[1]
            self._add(text.rstrip("\0"))
        elif kind == PICTURE:
            if self._ocr:
                with self._ocr.budget():
                    self._add(self._ocr.read(_whole(file)))
        elif kind == UNREAD:
            raise FetchError(Fault.NOT_READ, "no reader knows its format")
        elif kind:
            self._read_document(kind, file, content_type, nesting)

    def _read_document(self, kind: str, file: IO[bytes], content_type: str, nesting: int) -> None:
        # Loading the libraries takes as long as reading a thousand text files.
        from crawler.extract.documents.formats import read_document
        from crawler.extract.documents.pictures import pictures_of

        is_own = not nesting
        as_markdown = self._as_markdown and is_own
        data = _whole(file)
        contents = read_document(kind, data, content_type, as_markdown, self._ocr)
        if is_own:
            self.own = contents
            self.pictures = pictures_of(data)
        start = self._end
        self.outline += (
            (start + at, level + 2 * nesting, text) for at, level, text in contents.outline
        )
        self.places += ((start + at, name) for at, name in contents.places)
        self.shapes += contents.shapes
        self._add(contents.text)
        if contents.places and not is_own:
            self.places.append((self._end, ""))
        self._read_members(((name, BytesIO(d).read) for name, d in contents.attachments), nesting)
        if contents.problem:
            raise contents.problem

    @property
    def _end(self) -> int:
        """Where the next text will start."""
        return self._characters + len("\n\n") * len(self.texts)

    def _add(self, text: str) -> None:
        self.texts.append(text[: MAX_TEXT_CHARACTERS - self._characters])
        self._characters += len(text)
        if self._characters > MAX_TEXT_CHARACTERS:
            raise OverLimit(f"text cut at the limit of {MAX_TEXT_CHARACTERS} characters")

    def _unpack(self, read_bytes: Callable[[int], bytes], nesting: int) -> IO[bytes]:
        if nesting >= MAX_NESTING:
            raise Unreadable(f"archives nested deeper than the limit of {MAX_NESTING}")
        data = read_bytes(MAX_UNPACKED_BYTES - self._unpacked + 1)
        self._unpacked += len(data)
        if self._unpacked > MAX_UNPACKED_BYTES:
            raise _too_much_unpacked()
        return BytesIO(data)

    def _read_compressed(self, stream: IO[bytes], name: str, nesting: int) -> None:
        is_tar = stream.read(262)[257:] == b"ustar"
        stream.seek(0)
        if is_tar:
            self._read_members(archives.tar_members(stream), nesting)
        else:
            self._read(self._unpack(stream.read, nesting), name.rpartition(".")[0], "", nesting + 1)

    def _read_members(self, members: Iterable[archives.Member], nesting: int) -> None:
        for name, read_bytes in members:
            self._members += 1
            if self._members > MAX_MEMBERS:
                raise OverLimit(f"more members than the limit of {MAX_MEMBERS}")
            self.outline.append((self._end, nesting + 1, name))
            self._add(name)
            try:
                self._read(self._unpack(read_bytes, nesting), name, "", nesting + 1)
            except OverLimit:
                raise
            except Exception as error:
                cause = _diagnose(error)
                self.errors.append((cause.fault, f"{name}: {cause}"))

    def _read_email(self, data: bytes, nesting: int, is_own: bool) -> None:
        message = mail.parse_message(data)
        headers = mail.headers_of(message)
        if not is_own and "Subject" in headers:
            self.outline.append((self._end, nesting + 1, headers["Subject"]))
        self._add("\n".join(f"{name}: {text}" for name, text in headers.items()))
        if is_own:
            self.own = Contents("", title=headers.get("Subject"), author=headers.get("From"))
            with suppress(ValueError):
                day = parsedate_to_datetime(headers.get("Date", "")).isoformat()
                self.own = self.own._replace(published=day)
        # Of the same text in several forms, one is enough.
        choices = (part for part in message.walk() if part.get_content_subtype() == "alternative")
        repeats = {id(form) for choice in choices for form in list(choice.iter_parts())[1:]}
        for part in message.walk():
            if not isinstance(body := part.get_payload(decode=True), bytes):
                continue
            if attachment := part.get_filename():
                self._read_members([(attachment, BytesIO(body).read)], nesting)
            elif part.get_content_maintype() == "text" and id(part) not in repeats:
                name = f"body.{part.get_content_subtype()}"
                self._read(BytesIO(body), name, part.get("Content-Type", ""), nesting + 1)


def _too_much_unpacked() -> OverLimit:
    return OverLimit(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES} bytes")


def _size_of(file: IO[bytes]) -> int:
    size = file.seek(0, 2)
    file.seek(0)
    return size


def _whole(file: IO[bytes]) -> bytes:
    if _size_of(file) > MAX_DOCUMENT_BYTES:
        raise Unreadable(f"larger than the limit of {MAX_DOCUMENT_BYTES} bytes for a document")
    return file.read()


def _diagnose(error: Exception) -> FetchError:
    if isinstance(error, FetchError):
        return error
    if isinstance(error, Unreadable):
        return FetchError(Fault.OVER_LIMIT, error)
    if isinstance(error, MemoryError):
        return FetchError(Fault.PARSE_LIMIT, "reading it needs more memory than PARSE_MEMORY_MB")
    if isinstance(error, ImportError):
        cause = f"its parser did not load, perhaps for PARSE_MEMORY_MB: {error}"
        return FetchError(Fault.PARSE_LIMIT, cause)
    if re.search("password|passphrase|encrypt", f"{type(error).__name__} {error}", re.I):
        return FetchError(Fault.ENCRYPTED)
    # libarchive's own words are followed by an address in memory.
    words = getattr(error, "msg", None) or str(error)
    return FetchError(Fault.DAMAGED, words[:200] or type(error).__name__)
