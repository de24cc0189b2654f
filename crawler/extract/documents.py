"""The text of a file, whatever it is. This runs in the child processes of `parsers`."""

import bz2
import email
import email.policy
import gzip
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO
from typing import IO, Any, NamedTuple

from w3lib.encoding import html_to_unicode

from crawler.errors import Fault, FetchError
from crawler.extract.kinds import MAX_DOCUMENT_BYTES, kind_of
from crawler.extract.media_types import type_of_name

MAX_UNPACKED_BYTES = 512_000_000
MAX_MEMBERS = 10_000
MAX_NESTING = 3
MAX_TEXT_CHARACTERS = 10_000_000

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
}
Member = tuple[str, Callable[[], IO[bytes]]]


class Text(NamedTuple):
    """These fields of a file's record."""

    content: str | None = None
    content_type: str | None = None
    error: str | None = None
    error_code: str | None = None


class Unreadable(Exception):
    """It is past one of the limits above. The message is the record's `error`."""


class OverLimit(Unreadable):
    """Ends a whole archive, where another error only costs one member."""


def read(file: IO[bytes], name: str, content_type: str = "") -> Text:
    reader = _Reader()
    kind = kind_of(file, name)
    reader.read(file, kind, name, content_type)
    content = "\n\n".join(reader.texts).strip() if reader.texts else None
    by_kind = type_of_name(f"x.{kind}") if kind not in ("txt", "ole", *_DECOMPRESSORS) else None
    media_type = by_kind or type_of_name(name) or {"txt": "text/plain"}.get(kind or "")
    if not reader.errors:
        return Text(content, media_type)
    # Such a file is read again after `retry`, so that code wins.
    faults = [fault for fault, _ in reader.errors]
    fault = Fault.PARSE_LIMIT if Fault.PARSE_LIMIT in faults else faults[0]
    return Text(content, media_type, "; ".join(text for _, text in reader.errors[:5]), fault.code)


class _Reader:
    """Gathers text and errors. Its limits hold over an archive and all that is nested in it."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.errors: list[tuple[Fault, str]] = []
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
            self._read_members(_zip_members(file), nesting)
        elif kind == "tar":
            self._read_members(_tar_members(file), nesting)
        elif kind in _DECOMPRESSORS:
            self._read_compressed(_DECOMPRESSORS[kind](file), name, nesting)
        elif kind == "eml":
            self._read_email(file, nesting)
        elif kind == "txt":
            text = html_to_unicode(content_type, file.read(4 * MAX_TEXT_CHARACTERS + 4))[1]
            self._add(text.rstrip("\0"))
        elif kind:
            # Loading the libraries takes as long as reading a thousand text files.
            from crawler.extract.formats import document_text

            self._add(document_text(kind, _whole(file), content_type))

    def _add(self, text: str) -> None:
        self.texts.append(text[: MAX_TEXT_CHARACTERS - self._characters])
        self._characters += len(text)
        if self._characters > MAX_TEXT_CHARACTERS:
            raise OverLimit(f"text cut at the limit of {MAX_TEXT_CHARACTERS} characters")

    def _unpack(self, stream: IO[bytes], nesting: int) -> IO[bytes]:
        if nesting >= MAX_NESTING:
            raise Unreadable(f"archives nested deeper than the limit of {MAX_NESTING}")
        data = stream.read(MAX_UNPACKED_BYTES - self._unpacked + 1)
        self._unpacked += len(data)
        if self._unpacked > MAX_UNPACKED_BYTES:
            raise OverLimit(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES} bytes")
        return BytesIO(data)

    def _read_compressed(self, stream: IO[bytes], name: str, nesting: int) -> None:
        is_tar = stream.read(262)[257:] == b"ustar"
        stream.seek(0)
        if is_tar:
            self._read_members(_tar_members(stream), nesting)
        else:
            self._read(self._unpack(stream, nesting), name.rpartition(".")[0], "", nesting + 1)

    def _read_members(self, members: Iterable[Member], nesting: int) -> None:
        for name, open_member in members:
            self._members += 1
            if self._members > MAX_MEMBERS:
                raise OverLimit(f"more members than the limit of {MAX_MEMBERS}")
            self._add(name)
            try:
                self._read(self._unpack(open_member(), nesting), name, "", nesting + 1)
            except OverLimit:
                raise
            except Exception as error:
                cause = _diagnose(error)
                self.errors.append((cause.fault, f"{name}: {cause}"))

    def _read_email(self, file: IO[bytes], nesting: int) -> None:
        message = email.message_from_bytes(_whole(file), policy=email.policy.default)
        names = ("From", "To", "Subject", "Date")
        self._add("\n".join(f"{name}: {message[name]}" for name in names if message[name]))
        # Of the same text in several forms, one is enough.
        choices = (part for part in message.walk() if part.get_content_subtype() == "alternative")
        repeats = {id(form) for choice in choices for form in list(choice.iter_parts())[1:]}
        for part in message.walk():
            if not isinstance(data := part.get_payload(decode=True), bytes):
                continue
            if attachment := part.get_filename():
                self._read_members([(attachment, partial(BytesIO, data))], nesting)
            elif part.get_content_maintype() == "text" and id(part) not in repeats:
                name = f"body.{part.get_content_subtype()}"
                self._read(BytesIO(data), name, part.get("Content-Type", ""), nesting + 1)


def _whole(file: IO[bytes]) -> bytes:
    if file.seek(0, 2) > MAX_DOCUMENT_BYTES:
        raise Unreadable(f"larger than the limit of {MAX_DOCUMENT_BYTES} bytes for a document")
    file.seek(0)
    return file.read()


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    archive = zipfile.ZipFile(file)
    members = [info for info in archive.infolist() if not info.is_dir()]
    if sum(info.file_size for info in members) > MAX_UNPACKED_BYTES:
        raise OverLimit(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES} bytes")
    # Unless it is marked as UTF-8, a name is in the code page of the machine that packed it.
    legacy = [info for info in members if not info.flag_bits & 0x800]
    raw = "\n".join(info.filename.replace("\n", " ") for info in legacy).encode("cp437", "replace")
    names = dict(zip(legacy, html_to_unicode(None, raw)[1].split("\n"), strict=False))
    for info in members:
        yield names.get(info, info.filename), partial(archive.open, info)


def _tar_members(file: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=file, mode="r|") as archive:
        for info in archive:
            if info.isfile():
                yield info.name, partial(_tar_member, archive, info)


def _tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    return archive.extractfile(info) or BytesIO()


def _diagnose(error: Exception) -> FetchError:
    if isinstance(error, Unreadable):
        return FetchError(Fault.OVER_LIMIT, error)
    if isinstance(error, MemoryError):
        return FetchError(Fault.PARSE_LIMIT, "reading it needs more memory than PARSE_MEMORY_MB")
    if isinstance(error, ImportError):
        cause = f"its parser did not load, perhaps for PARSE_MEMORY_MB: {error}"
        return FetchError(Fault.PARSE_LIMIT, cause)
    if re.search("password|encrypt", f"{type(error).__name__} {error}", re.I):
        return FetchError(Fault.ENCRYPTED)
    return FetchError(Fault.DAMAGED, str(error)[:200] or type(error).__name__)
