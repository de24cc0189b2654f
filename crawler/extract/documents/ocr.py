"""Text from pictures, by Tesseract."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from crawler.errors import CrawlerError, Fault, FetchError

# Mode 1 turns a page upright first. Without the variable, a space follows each Han character.
_OPTIONS = ("--psm", "1", "-c", "preserve_interword_spaces=1")


@cache
def check_tesseract(languages: str) -> None:
    """Raises unless this machine can read all of them."""
    if not shutil.which("tesseract"):
        raise CrawlerError("ocr needs Tesseract. On Debian or Ubuntu: apt install tesseract-ocr")
    listing = subprocess.run(["tesseract", "--list-langs"], capture_output=True, text=True).stdout
    installed = [name for name in listing.splitlines()[1:] if name != "osd"]
    for language in languages.split("+"):
        if language not in installed:
            raise CrawlerError(
                f"Tesseract has no language {language!r}, only {', '.join(installed) or 'none'}. "
                f"On Debian or Ubuntu: apt install tesseract-ocr-{language.replace('_', '-')}"
            )


class Ocr:
    """For one file, with all that is in it."""

    def __init__(self, languages: str, seconds: float) -> None:
        self._languages = languages
        self._seconds = seconds
        self._seconds_left = seconds

    @contextmanager
    def budget(self) -> Iterator[None]:
        """Sets the parser's alarm aside for a block.

        Time in here counts against OCR_SECONDS, and not against the parser's alarm.
        """
        if self._seconds_left <= 0:
            raise self._out_of_time()
        started, (alarm, _) = time.monotonic(), signal.getitimer(signal.ITIMER_REAL)
        signal.setitimer(signal.ITIMER_REAL, alarm and alarm + self._seconds_left)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, alarm)
            self._seconds_left -= time.monotonic() - started

    def read(self, picture: bytes) -> str:
        """Returns the text in a picture.

        Only for what starts as a picture does. Tesseract takes all else for a list of paths.
        """
        try:
            check_tesseract(self._languages)
        except CrawlerError as error:
            raise FetchError(Fault.PARSE_LIMIT, error) from None
        try:
            done = subprocess.run(
                ["tesseract", "-", "-", "-l", self._languages, *_OPTIONS],
                input=picture,
                capture_output=True,
                timeout=self._seconds_left,
                env=os.environ | {"OMP_THREAD_LIMIT": "1"},
            )
        except subprocess.TimeoutExpired:
            raise self._out_of_time() from None
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise FetchError(Fault.DAMAGED, f"Tesseract cannot read it: {cause}")
        return done.stdout.decode(errors="replace").replace("\f", "\n").strip()

    def _out_of_time(self) -> FetchError:
        return FetchError(
            Fault.PARSE_LIMIT, f"OCR took longer than OCR_SECONDS ({self._seconds:g})"
        )
