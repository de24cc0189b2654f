"""A worker's browser: started when it is first needed, and replaced before it grows large."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from crawler.browser.chromium import BrowserError, Chromium, find_chromium
from crawler.browser.jobs import Job, Rendered
from crawler.browser.rendering import render
from crawler.browser.tab import Tab
from crawler.config import Config
from crawler.errors import Fault, FetchError, Postponed
from crawler.utils.recent import Recent

logger = logging.getLogger("crawler.browser")
_PAGES_A_TAB = 50
_PAGES_A_BROWSER = 500
_PAGES_BETWEEN_WEIGHINGS = 10
# Up to this, a browser is only replaced once its pages are done.
_TIMES_THE_LIMIT = 2
_LEAST_MB_OF_A_LEAK = 800
_WEIGHING_SECONDS = 0.25
_ANSWER_SECONDS = 20


class BrowserPool:
    """A tab serves one owner, so two owners never share cookies or storage."""

    def __init__(self, config: Config, new_folder: Callable[[], str]) -> None:
        self._config = config
        self._new_folder = new_folder
        self._turns = asyncio.Semaphore(config.render_tabs)
        self._starting = asyncio.Lock()
        self._emptying = asyncio.Lock()
        self._browser: Chromium | None = None
        self._pages = 0  # Of that browser.
        self._idle: list[tuple[str, Tab]] = []
        self._busy: Counter[Chromium] = Counter()
        self._suspects: Recent[str, bool] = Recent(100)  # They were open when a browser died.

    async def render(self, owner: str, job: Job) -> Rendered:
        """Renders one page.

        A suspect gets the browser to itself, so that a crash costs no other URL an attempt.
        """
        turns = self._config.render_tabs if self._suspects.get(job.url) else 1
        taken = 0
        try:
            async with self._emptying:
                while taken < turns:
                    taken += await self._turns.acquire()
            return await self._render(owner, job, is_alone=turns == self._config.render_tabs)
        finally:
            for _ in range(taken):
                self._turns.release()

    async def close(self) -> None:
        for browser in {self._browser, *self._busy}:
            if browser:
                await browser.close()

    async def _render(self, owner: str, job: Job, is_alone: bool) -> Rendered:
        browser = await self._current()
        tab = None
        self._busy[browser] += 1
        weighing = asyncio.create_task(self._end_if_bloated(browser))
        try:
            tab = await self._tab_for(owner, browser)
            rendered = await render(tab, job, self._config.render_seconds)
            with suppress(BrowserError):  # The page has been read.
                if tab.pages < _PAGES_A_TAB and not (job.login or rendered.problems):
                    await tab.unload()
                    self._idle.append((owner, tab))
                    tab = None
                await self._retire_if_worn(browser)
            return rendered
        except BrowserError as error:
            if browser.is_alive or is_alone:
                is_bloated = weighing.done() and weighing.result()
                cause = "it needs far more memory than RENDER_MEMORY_MB" if is_bloated else error
                raise FetchError(Fault.RENDER, cause) from None
            self._suspects[job.url] = True
            raise Postponed(str(error)) from None
        finally:
            weighing.cancel()
            if tab:
                await tab.close()
            self._busy -= Counter([browser])
            if browser is not self._browser and browser not in self._busy:
                await browser.close()

    async def _end_if_bloated(self, browser: Chromium) -> bool:
        """Ends a browser that uses too much memory.

        A page that leaks must not take the machine's memory. Its neighbours are tried again.
        """
        with suppress(BrowserError):
            while True:
                await asyncio.sleep(_WEIGHING_SECONDS)
                most = max(_TIMES_THE_LIMIT * self._config.render_memory_mb, _LEAST_MB_OF_A_LEAK)
                if await browser.resident_bytes() > most * 1e6:
                    browser.kill()
                    return True
        return False

    async def _current(self) -> Chromium:
        async with self._starting:
            if (browser := self._browser) and browser.is_alive:
                return browser
            self._browser = None
            self._pages = 0
            if browser and browser not in self._busy:
                await browser.close()
            program = find_chromium(self._config.chromium_path)
            folder = Path(self._new_folder())
            self._browser = await Chromium.start(program, folder, self._config.user_agent)
            note = ", without its sandbox, since this is root" if os.geteuid() == 0 else ""
            logger.info("Started %s%s", program, note)
            return self._browser

    async def _tab_for(self, owner: str, browser: Chromium) -> Tab:
        self._idle = [(name, tab) for name, tab in self._idle if tab.browser is browser]
        for at, (name, _) in enumerate(self._idle):
            if name == owner:
                return self._idle.pop(at)[1]
        if self._idle and len(self._idle) + self._busy[browser] > self._config.render_tabs:
            await self._idle.pop(0)[1].close()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await Tab.open(browser)
        except TimeoutError:
            await browser.close()
            raise BrowserError("the browser does not answer") from None

    async def _retire_if_worn(self, browser: Chromium) -> None:
        """Gives no more pages to a browser that has rendered many. Its last tab then closes it."""
        if browser is not self._browser:
            return
        self._pages += 1
        is_worn = self._pages >= _PAGES_A_BROWSER
        if not is_worn and self._pages % _PAGES_BETWEEN_WEIGHINGS == 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    is_worn = await browser.resident_bytes() > self._config.render_memory_mb * 1e6
        if is_worn and browser is self._browser:
            self._browser = None
