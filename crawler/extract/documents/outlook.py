"""An Outlook message (.msg), by the format that Microsoft's [MS-OXMSG] describes."""

from io import BytesIO
from struct import Struct
from typing import Any

import olefile
from w3lib.encoding import html_to_unicode

from crawler.errors import Fault, FetchError
from crawler.extract.documents.contents import Contents
from crawler.extract.page.html import Page

# Each property is a stream, named by its number and its type.
_SENDER = "0C1A"
_BODY = "1000"
_HTML = "1013"
_RTF = "1009"
_HEADERS = {"From": _SENDER, "To": "0E04", "Subject": "0037"}
_LONG_NAME = "3707"
_SHORT_NAME = "3704"
_DATA = "3701"
_UNICODE = "001F"
_CODE_PAGE = "001E"
_BYTES = "0102"
_MESSAGE = "000D"
_PROPERTIES = "__properties_version1.0"  # Those of a fixed size, after a header.
_HEADER_BYTES = 32
_PROPERTY = Struct("<I4xI4x")
_OF_CODE_PAGES = (0x3FFD0003, 0x3FDE0003)  # The message's own, and the one that it was sent in.
_CHARSETS = {65001: "utf-8", 54936: "gb18030", 20936: "gbk", 20866: "koi8-r", 21866: "koi8-u"}
_CHARSETS |= {1200: "utf-16-le", 28591: "latin-1", 28595: "iso-8859-5", 51932: "euc-jp"}
_ATTACHMENT = "__attach_version1.0_"


def read_message(data: bytes) -> Contents | None:
    """Returns None if the file is some other compound file."""
    storage = olefile.OleFileIO(BytesIO(data))
    if not storage.exists(_PROPERTIES):
        return None
    paths = sorted("/".join(path) for path in storage.listdir(streams=False, storages=True))
    attached = [f"{path}/" for path in paths if path.rpartition("/")[2].startswith(_ATTACHMENT)]
    messages = ["", *(f"{path}/" for path in paths if path.endswith(_DATA + _MESSAGE))]
    bodies = [_body(storage, message) for message in messages]
    texts = (
        f"{_headers(storage, m)}\n\n{body or ''}" for m, body in zip(messages, bodies, strict=True)
    )
    files = [
        (_text(storage, path, _LONG_NAME) or _text(storage, path, _SHORT_NAME), content)
        for path in attached
        if (content := _stream(storage, path, _DATA + _BYTES))
    ]
    unread = FetchError(Fault.NOT_READ, "its body is only in Outlook's compressed RTF")
    return Contents(
        "\n\n".join(texts).strip(),
        title=_text(storage, "", _HEADERS["Subject"]),
        author=_text(storage, "", _SENDER),
        problem=unread if None in bodies else None,
        attachments=files,
    )


def decoded(text: bytes, code_page: int | None) -> str:
    """Returns a text of a compound file, which may name its code page by a number."""
    number = (code_page or 0) % 2**16
    charset = _CHARSETS.get(number, f"cp{number}")
    return html_to_unicode(f"text/plain; charset={charset}", text)[1].strip("\0")


def _code_page(storage: Any) -> int | None:
    table = storage.openstream(_PROPERTIES).read()[_HEADER_BYTES:]
    whole = table[: len(table) - len(table) % _PROPERTY.size]
    values = dict(_PROPERTY.iter_unpack(whole))
    return next(filter(None, map(values.get, _OF_CODE_PAGES)), None)


def _headers(storage: Any, path: str) -> str:
    values = {name: _text(storage, path, number) for name, number in _HEADERS.items()}
    return "\n".join(f"{name}: {value}" for name, value in values.items() if value)


def _body(storage: Any, path: str) -> str | None:
    if text := _text(storage, path, _BODY):
        return text
    if html := _stream(storage, path, _HTML + _BYTES):
        return Page("http://file/", html).all_text()
    return None if _stream(storage, path, _RTF + _BYTES) else ""


def _text(storage: Any, path: str, number: str) -> str:
    text = _stream(storage, path, number + _UNICODE).decode("utf-16-le", "replace")
    text = text or decoded(_stream(storage, path, number + _CODE_PAGE), _code_page(storage))
    return text.replace("\r\n", "\n").strip("\0 \n")


def _stream(storage: Any, path: str, name: str) -> bytes:
    name = f"{path}__substg1.0_{name}"
    return bytes(storage.openstream(name).read()) if storage.exists(name) else b""
