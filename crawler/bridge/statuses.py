"""Which fault an HTTP status is."""

import re
import time
from http.client import responses

from scrapy.http import Response
from scrapy.settings import BaseSettings

from crawler.config import Config
from crawler.dates import http_date
from crawler.errors import Fault, FetchError

_LONGEST_RETRY_AFTER = 86_400
# For so long, one URL may ask to be left alone. Past that it fails, and the crawl goes on.
_URL_PATIENCE_SECONDS = 60


class Statuses:
    """Only 429 and 503 speak for a whole host. Any other status is about its own URL."""

    def __init__(self, settings: BaseSettings) -> None:
        self._retried = set(map(int, settings.getlist("RETRY_HTTP_CODES")))
        self._patience = Config.load(settings).host_patience_seconds

    def error(self, response: Response) -> FetchError:
        """For a response that is of no use."""
        status = response.status
        wait = retry_after(response) if status >= 400 and status not in (404, 410) else 0
        if status in (429, 503):
            fault = Fault.HTTP_BUSY if wait or status == 429 else Fault.HTTP_OVERLOAD
            fault = Fault.HTTP_AWAY if wait > self._patience else fault
        elif wait:
            fault = Fault.HTTP_LATER if wait <= _URL_PATIENCE_SECONDS else Fault.HTTP_REFUSAL
        else:
            fault = Fault.HTTP_ERROR if status in self._retried else Fault.HTTP_REFUSAL
        error = FetchError(
            fault, describe_status(status), status, wait * (fault is not Fault.HTTP_REFUSAL)
        )
        error.may_retry = bool(wait) or status in self._retried
        return error


def describe_status(status: int) -> str:
    return f"{status} {responses.get(status, '')}".strip()


def retry_after(response: Response) -> float:
    value, date = (
        (response.headers.get(n) or b"").decode("latin-1") for n in ("Retry-After", "Date")
    )
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", value.strip()):
        seconds = float(value)
    else:
        # By the server's own clock, which may be wrong.
        seconds = (http_date(value) or 0) - (http_date(date) or time.time())
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)
