"""A tab's requests during one job."""

import asyncio
import re
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable
from typing import Any

from crawler import urls
from crawler.browser.jobs import Job, PageRequest, PageResponse

_AT_ONCE = 4
_MOST_REQUESTS = 1000
# A page that has asked for a URL this often polls it. It is not waited for, and then refused.
_POLLING = 3
_MOST_POLLS = 10
_MOST_NAVIGATIONS = 5
_FOR_THE_EYE = ("Image", "Font", "Media")
_FOR_THE_PAGE = ("Document", "Stylesheet", "Script", "XHR", "Fetch", "Preflight", "Other")
_TIME_OR_CHANCE = re.compile(r"\d{10,}|0\.\d{6,}")
_OF_THE_TRANSFER = (b"content-length", b"content-encoding", b"transfer-encoding")
# Unlike an error, this leaves the present page as it is.
_NO_CONTENT = PageResponse(204, [], b"")


class Traffic:
    """Has the job's fetcher answer them, a few at a time, and knows which the page waits for."""

    def __init__(
        self, job: Job, main_frame: str, send: Callable[..., object], cookies: set[str]
    ) -> None:
        """Routes the requests of one page.

        `cookies` are the pairs in the tab that the job's caller knows of.
        """
        self._job = job
        self._main_frame = main_frame
        self._send = send
        self._cookies = cookies
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._tasks: dict[asyncio.Task[None], bool] = {}  # With whether the page waits for it.
        self._asked: Counter[tuple[str, bytes]] = Counter()
        self._navigations = 0
        self.answered = 0  # Of those that the page waits for.
        self.unloaded: dict[str, None] = {}
        self.moved_to: str | None = None
        self.problems: list[str] = []
        self.error: BaseException | None = None

    @property
    def is_busy(self) -> bool:
        return any(self._tasks.values())

    @property
    def has_any_request(self) -> bool:
        return bool(self._tasks)

    def take(self, event: dict[str, Any]) -> None:
        """Handles a `Fetch.requestPaused` event."""
        number = event["requestId"]
        asked = _request_of(event)
        self._note_cookies(asked)
        is_navigation = asked.kind == "Document" and event["frameId"] == self._main_frame
        self._navigations += is_navigation
        if is_navigation and self._navigations == 1:
            self._answer(number, self._job.document)
        elif is_navigation and not self._may_navigate(asked):
            self.moved_to = self.moved_to or asked.url + event["request"].get("urlFragment", "")
            self._answer(number, _NO_CONTENT)
        elif is_navigation or self._is_wanted(asked):
            what = _TIME_OR_CHANCE.sub("", asked.url), asked.body
            self._asked[what] += 1
            if self._asked[what] > _MOST_POLLS:
                return self._answer(number, None)
            task = asyncio.create_task(self._fetch(number, asked))
            self._tasks[task] = self._asked[what] <= _POLLING
            task.add_done_callback(self._end)
        else:
            self._answer(number, None)
        return None

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _may_navigate(self, asked: PageRequest) -> bool:
        """Whether the tab may load this address.

        A page may load itself again, as after it has set a cookie. A login may go anywhere.
        """
        is_reload = asked.url == self._job.url.partition("#")[0] and asked.method == "GET"
        return self._navigations <= (2 * _MOST_NAVIGATIONS if self._job.login else 3 * is_reload)

    def _is_wanted(self, asked: PageRequest) -> bool:
        if asked.kind in _FOR_THE_EYE:
            self.unloaded[asked.url] = None
        if asked.kind not in _FOR_THE_PAGE:
            return False
        if self._asked.total() >= _MOST_REQUESTS:
            self.problems.append(f"it makes more than {_MOST_REQUESTS:,} requests")
            return False
        return asked.kind != "Document" or urls.domain(asked.url) == urls.domain(self._job.url)

    async def _fetch(self, number: str, asked: PageRequest) -> None:
        async with self._turns:
            self._answer(number, await self._job.fetch(asked))

    def _end(self, task: asyncio.Task[None]) -> None:
        self.answered += self._tasks.pop(task)
        if not task.cancelled():
            self.error = self.error or task.exception()

    def _answer(self, number: str, answer: PageResponse | None) -> None:
        if not answer:
            self._send("Fetch.failRequest", requestId=number, errorReason="BlockedByClient")
            return
        lines = []
        for name, value in answer.headers:
            if name.lower() == b"set-cookie":
                if b"httponly" in value.lower():
                    continue
                self._cookies.add(value.partition(b";")[0].strip().decode(errors="replace"))
            if name.lower() not in _OF_THE_TRANSFER:
                lines.append(name + b": " + value)
        self._send(
            "Fetch.fulfillRequest",
            requestId=number,
            responseCode=answer.status,
            responsePhrase="OK",  # Chromium refuses a status for which it knows none.
            binaryResponseHeaders=b64encode(b"\0".join(lines)).decode(),
            body=b64encode(answer.body).decode(),
        )

    def _note_cookies(self, asked: PageRequest) -> None:
        pairs = filter(None, asked.headers.pop("cookie", "").split("; "))
        if new := [pair for pair in pairs if pair not in self._cookies]:
            self._cookies.update(new)
            self._job.take_cookies(asked.url, new)


def _request_of(event: dict[str, Any]) -> PageRequest:
    request = event["request"]
    headers = {name.lower(): value for name, value in request["headers"].items()}
    parts = (b64decode(part.get("bytes", "")) for part in request.get("postDataEntries", ()))
    kind = event["resourceType"]
    accepted = headers.get("accept", "")
    if accepted == "text/event-stream":  # It has no end.
        kind = "EventSource"
    elif kind == "Other" and accepted.startswith("image/"):  # A whole Chromium wants the favicon.
        kind = "Image"
    return PageRequest(request["url"], request["method"], headers, b"".join(parts), kind)
