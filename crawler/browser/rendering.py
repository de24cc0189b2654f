"""One page in a tab: wait until it is ready, scroll, click or log in, and read it."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from crawler.browser.chromium import BrowserError
from crawler.browser.jobs import Job, LoginForm, Rendered
from crawler.browser.tab import Tab
from crawler.browser.traffic import Traffic

_LOOK_SECONDS = 0.05
# How long nothing must happen. A page that shows next to nothing may be computing in a worker.
_QUIET_SECONDS = 0.1
_QUIET_WHILE_EMPTY_SECONDS = 1
# Text that goes on changing with no request and no timer behind it is an animation.
_ANIMATION_SECONDS = 3
_MOST_CLICKS = 50
# Scrolling and clicking may take so many times as long as loading.
_TIMES_FOR_MORE = 5
_SPARE_SECONDS = 20
_LARGEST_PAGE = 10_000_000


class LoginFailed(Exception):
    """The page has no such fields, or shows them again."""


async def render(tab: Tab, job: Job, seconds: float) -> Rendered:
    try:
        async with asyncio.timeout((2 + _TIMES_FOR_MORE) * seconds + _SPARE_SECONDS):
            return await _Rendering(tab, job, await tab.load(job), seconds).run()
    except TimeoutError:
        raise BrowserError("it does not end (RENDER_SECONDS)") from None


class _Rendering:
    """Every wait in it has an end."""

    def __init__(self, tab: Tab, job: Job, traffic: Traffic, seconds: float) -> None:
        self._tab = tab
        self._job = job
        self._traffic = traffic
        self._seconds = seconds
        self._problems = traffic.problems
        self._text: str | None = None  # A digest of it.

    async def run(self) -> Rendered:
        job = self._job
        storage = None
        await self._settle(job.wait_for)
        address = await self._tab.ask("address")
        clicks = 0
        if job.login:
            storage = await self._log_in(job.login)
        ends_at = time.monotonic() + _TIMES_FOR_MORE * self._seconds
        if job.scrolls:
            await self._repeat("scroll", job.scrolls, ends_at)
        if job.click:
            clicks = await self._repeat("click", _MOST_CLICKS, ends_at, job.click)
        html = await self._snapshot()
        moved_to = self._traffic.moved_to
        if kind := await self._tab.needed_worker():
            self._problems.append(f"it counts on a {kind} worker, which gets no network here")
        problems = list(dict.fromkeys(self._problems))
        return Rendered(
            html, moved_to, list(self._traffic.unloaded), problems, address, clicks, storage
        )

    async def _settle(self, selector: str | None = None) -> bool:
        """Waits until the page's data has arrived and its text stays.

        Returns whether that has changed.
        """
        traffic = self._traffic
        before = self._text
        seen = None
        began = changed_at = worked_at = time.monotonic()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if traffic.error:
                raise traffic.error
            now = time.monotonic()
            is_late = now - began > self._seconds
            if traffic.is_busy and not is_late:
                changed_at = worked_at = now
                continue
            state = await self._state(selector)
            if state["isWaiting"] or traffic.is_busy or traffic.answered != seen:
                changed_at = worked_at = now
            elif state["text"] != self._text:
                changed_at = now
            self._text = state["text"]
            seen = traffic.answered
            is_leaving = bool(traffic.moved_to) and state["isEmpty"]
            quiet = _QUIET_WHILE_EMPTY_SECONDS if state["isEmpty"] else _QUIET_SECONDS
            is_still = now - changed_at >= quiet or now - worked_at > _ANIMATION_SECONDS
            if is_leaving or (is_still and state["hasWanted"]):
                break
            if is_late:
                late = "it was still loading" if state["hasWanted"] else "wait_for had no match"
                self._problems.append(f"{late} after RENDER_SECONDS")
                break
        return bool(self._text != before)

    async def _state(self, selector: str | None) -> dict[str, Any]:
        try:
            state = dict(await self._tab.ask("state", selector))
            is_waiting = state["isLoading"] or await self._tab.waits_for_timer(state["isEmpty"])
            return state | {"isWaiting": is_waiting}
        except BrowserError as error:
            if "navigated" not in str(error) and "context" not in str(error):
                raise
        # It is between two documents.
        return {"isWaiting": True, "isEmpty": True, "hasWanted": True, "text": None}

    async def _repeat(self, action: str, most: int, ends_at: float, *arguments: str) -> int:
        """Repeats an action for as long as it brings more, and returns how often it was done."""
        done = 0
        while done < most and time.monotonic() < ends_at:
            if not await self._tab.ask(action, *arguments):
                return done
            done += 1
            if not await self._settle():
                return done
        self._problems.append(f"it was still growing at the limit of {action}")
        return done

    async def _log_in(self, login: LoginForm) -> Any:
        fields = dict(login.fields)
        if not await self._tab.ask("hasFields", list(fields), login.form):
            if self._job.url == await self._tab.ask("address"):
                raise LoginFailed(f"{self._job.url} has no form with {', '.join(fields)}")
        else:  # Otherwise it was sent elsewhere: the cookies are good as they are.
            await self._tab.ask("fill", fields, login.form)
            await self._settle()
            await self._tab.ask("submit", list(fields), login.form)
            await self._settle()
            if await self._tab.ask("hasFields", list(fields), login.form):
                raise LoginFailed("the site shows its login form again; check login_fields")
        return await self._tab.ask("storage")

    async def _snapshot(self) -> str:
        page = await self._tab.ask("snapshot", _LARGEST_PAGE)
        frames = []
        for frame in await self._tab.other_origins() if page["hasClosedFrames"] else ():
            with suppress(BrowserError):  # It has gone meanwhile.
                frames.append((await self._tab.ask("snapshot", _LARGEST_PAGE, frame=frame))["body"])
        if page["isCut"]:
            self._problems.append(f"it has more than {_LARGEST_PAGE:,} characters")
        return f"<!doctype html>{page['start']}{page['body']}{''.join(frames)}</body></html>"
