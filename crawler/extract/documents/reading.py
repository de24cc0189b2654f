"""The text of a file, whatever it is. This runs in the child processes of `parsers`."""

import bz2
import email
import email.policy
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from io import BytesIO
from typing import IO, Any

from w3lib.encoding import html_to_unicode

from crawler.errors import Fault, FetchError
from crawler.extract.documents import archives
from crawler.extract.documents.contents import Contents
from crawler.extract.documents.kinds import MAX_DOCUMENT_BYTES, PICTURE, UNREAD, kind_of
from crawler.extract.documents.ocr import Ocr
from crawler.extract.language import language_of
from crawler.extract.media_types import type_of_name
from crawler.extract.page.calendar import day_in

MAX_UNPACKED_BYTES = 512_000_000
MAX_MEMBERS = 10_000
MAX_NESTING = 3
MAX_TEXT_CHARACTERS = 10_000_000
_LONGEST_PROPERTY = 1000

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
}


class Unreadable(Exception):
    """It is past one of the limits above. The message is the record's `error`."""


class OverLimit(Unreadable):
    """Ends a whole archive, where another error only costs one member."""


def read(
    file: IO[bytes],
    name: str,
    content_type: str = "",
    as_markdown: bool = False,
    ocr: Ocr | None = None,
) -> dict[str, Any]:
    """Returns the fields of its record, and `pictures` for its findings."""
    reader = _Reader(as_markdown, ocr)
    kind = kind_of(file, name)
    reader.read(file, kind, name, content_type)
    content = "\n\n".join(reader.texts).strip() if reader.texts else None
    is_vague = kind in ("txt", "ole", PICTURE, UNREAD, *_DECOMPRESSORS)
    by_kind = None if is_vague else type_of_name(f"x.{kind}")
    # Such a file is read again after `retry`, so that code wins.
    faults = sorted((fault for fault, _ in reader.errors), key=lambda f: f is not Fault.PARSE_LIMIT)
    own = reader.own
    return {
        "content": content,
        "content_type": by_kind or type_of_name(name) or {"txt": "text/plain"}.get(kind or ""),
        "error": "; ".join(text for _, text in reader.errors[:5]) or None,
        "error_code": faults[0].code if faults else None,
        "language": language_of(content or "", own.language),
        "published": day_in(own.published),
        "author": _tidy(own.author),
        "description": _tidy(own.description),
        **(
            {"markdown": own.markdown and own.markdown[:MAX_TEXT_CHARACTERS]} if as_markdown else {}
        ),
        **({"pictures": reader.pictures} if reader.pictures else {}),
        **({"page_starts": own.page_starts} if own.page_starts else {}),
    }


def _tidy(value: str | None) -> str | None:
    return " ".join((value or "")[:_LONGEST_PROPERTY].split()) or None


class _Reader:
    """Gathers text and errors. Its limits hold over an archive and all that is nested in it."""

    def __init__(self, as_markdown: bool, ocr: Ocr | None) -> None:
        self.texts: list[str] = []
        self.errors: list[tuple[Fault, str]] = []
        self.own = Contents("")  # Of the file itself, and not of a member.
        self.pictures: str | None = None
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
            self._read_email(file, nesting)
        elif kind == "txt":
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
        self._add(contents.text)
        self._read_members(((name, BytesIO(d).read) for name, d in contents.attachments), nesting)
        if contents.problem:
            raise contents.problem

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
            self._add(name)
            try:
                self._read(self._unpack(read_bytes, nesting), name, "", nesting + 1)
            except OverLimit:
                raise
            except Exception as error:
                cause = _diagnose(error)
                self.errors.append((cause.fault, f"{name}: {cause}"))

    def _read_email(self, file: IO[bytes], nesting: int) -> None:
        message = email.message_from_bytes(_whole(file), policy=email.policy.default)
        names = ("From", "To", "Subject", "Date")
        self._add("\n".join(f"{name}: {message[name]}" for name in names if message[name]))
        if not nesting:
            self.own = Contents("", author=message["From"])
            with suppress(ValueError):
                day = parsedate_to_datetime(message["Date"]).isoformat()
                self.own = self.own._replace(published=day)
        # Of the same text in several forms, one is enough.
        choices = (part for part in message.walk() if part.get_content_subtype() == "alternative")
        repeats = {id(form) for choice in choices for form in list(choice.iter_parts())[1:]}
        for part in message.walk():
            if not isinstance(data := part.get_payload(decode=True), bytes):
                continue
            if attachment := part.get_filename():
                self._read_members([(attachment, BytesIO(data).read)], nesting)
            elif part.get_content_maintype() == "text" and id(part) not in repeats:
                name = f"body.{part.get_content_subtype()}"
                self._read(BytesIO(data), name, part.get("Content-Type", ""), nesting + 1)


def _too_much_unpacked() -> OverLimit:
    return OverLimit(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES} bytes")


def _whole(file: IO[bytes]) -> bytes:
    if file.seek(0, 2) > MAX_DOCUMENT_BYTES:
        raise Unreadable(f"larger than the limit of {MAX_DOCUMENT_BYTES} bytes for a document")
    file.seek(0)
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
