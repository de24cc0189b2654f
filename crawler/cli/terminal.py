"""Words in and out of a terminal. Crawled text there stays text."""

import re
from argparse import ArgumentTypeError

NO_WORKER = "No worker is running; `crawler run` starts some."
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(value: object) -> str:
    return _CONTROL.sub(" ", str(value))


def counted(counts: dict[str, int], plural: str = "s") -> str:
    """Returns counts in words, as in "3 pages, 1 file"."""
    return ", ".join(f"{n:,} {plain(name)}{plural * (n != 1)}" for name, n in counts.items())


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
