"""The messages of a mailbox, and the headers of one."""

import email
import email.policy
import re
from collections.abc import Iterator
from email.message import EmailMessage
from typing import IO

from w3lib.encoding import html_to_unicode

_STARTS_A_MESSAGE = re.compile(rb"From \S+ .*\d\d:\d\d")
_SHOWN = ("From", "To", "Subject", "Date")


def messages_in(mailbox: IO[bytes]) -> Iterator[bytes]:
    """Yields each message of an mbox. Only one is in memory at a time."""
    lines: list[bytes] = []
    for line in mailbox:
        if _STARTS_A_MESSAGE.match(line) and not (lines and lines[-1].strip()):
            yield from [b"".join(lines)] if lines else []
            lines = []
        else:
            lines.append(line[1:] if re.match(rb">+From ", line) else line)
    yield b"".join(lines)


def parse_message(data: bytes) -> EmailMessage:
    """Parses it. Its headers may be bare bytes in the charset of its body."""
    head = re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0]
    if not head.isascii():
        named = re.search(rb"charset=\"?([\w-]+)", data, re.I)
        declared = f"text/plain; charset={named[1].decode()}" if named else None
        is_utf8 = "\ufffd" not in head.decode(errors="replace")
        data = (head if is_utf8 else html_to_unicode(declared, head)[1].encode()) + data[
            len(head) :
        ]
    return email.message_from_bytes(data, policy=email.policy.default)


def headers_of(message: EmailMessage) -> dict[str, str]:
    values = {name: str(message[name] or "") for name in _SHOWN}
    return {
        name: text.encode(errors="surrogateescape").decode(errors="replace")
        for name, text in values.items()
        if text
    }
