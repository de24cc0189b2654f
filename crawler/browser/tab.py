"""A tab with a browser context of its own, which shows one page after another."""

import asyncio
import json
from functools import cache, partial
from importlib.resources import files
from typing import Any, Self

from crawler import urls
from crawler.browser.chromium import BrowserError, Chromium
from crawler.browser.jobs import Job
from crawler.browser.traffic import Traffic

_HANG_SECONDS = 10
_LOOK_SECONDS = 0.25
_RESTORE_STORAGE = """(({origin: own, local, session}) => origin === own
    && Object.assign(localStorage, local) && Object.assign(sessionStorage, session))"""


@cache
def _source(*names: str) -> str:
    parts = ((files(__package__) / name).read_text("utf-8") for name in names)
    return f"(() => {{\n{''.join(parts)}}})()"


class Tab:
    """It shares no cookie, storage or process with another."""

    def __init__(self, browser: Chromium, context: str, target: str, session: str) -> None:
        self.browser = browser
        self._context = context
        self._target = target
        self._session = session
        self._traffic: Traffic | None = None
        self._cookies: set[str] = set()
        self._storage: object = None
        self._has_crashed = False
        self._worlds: dict[str, int] = {}  # By frame, the script context of our helpers.
        self.pages = 0
        browser.listeners[session] = self._hear

    @classmethod
    async def open(cls, browser: Chromium) -> Self:
        context = (await browser.call("Target.createBrowserContext"))["browserContextId"]
        browser.send("Browser.setDownloadBehavior", behavior="deny", browserContextId=context)
        made = await browser.call(
            "Target.createTarget", url="about:blank", browserContextId=context
        )
        attached = await browser.call("Target.attachToTarget", flatten=True, **made)
        tab = cls(browser, context, made["targetId"], attached["sessionId"])
        for domain in ("Inspector", "Page", "Fetch"):
            tab._send(f"{domain}.enable")
        await tab._call("Page.addScriptToEvaluateOnNewDocument", source=_source("watch.js"))
        return tab

    async def load(self, job: Job) -> Traffic:
        """Returns once the page has begun to load."""
        self.pages += 1
        traffic = self._traffic = Traffic(job, self._target, self._send, self._cookies)
        for pair in job.cookies:
            if pair not in self._cookies:
                self._cookies.add(pair)
                name, _, value = pair.partition("=")
                self._send("Network.setCookie", name=name, value=value, url=urls.origin(job.url))
        if job.storage and job.storage != self._storage:
            self._storage = job.storage
            source = f"{_RESTORE_STORAGE}({json.dumps(job.storage)})"
            self._send("Page.addScriptToEvaluateOnNewDocument", source=source)
        if error := (await self._call("Page.navigate", url=job.url)).get("errorText"):
            raise BrowserError(f"the browser cannot show it: {error}")
        return traffic

    async def ask(self, helper: str, *arguments: object, frame: str = "") -> Any:
        """Call a function of look.js, act.js or snapshot.js."""
        frame = frame or self._target
        call = f"helpers.{helper}(...{json.dumps(arguments)})"
        if not (context := self._worlds.get(frame)):
            world = await self._call("Page.createIsolatedWorld", frameId=frame, worldName="crawler")
            context = self._worlds[frame] = world["executionContextId"]
            call = f"var helpers = {{}}; {_source('look.js', 'act.js', 'snapshot.js')}; {call}"
        return await self._evaluate(call, contextId=context)

    async def waits_for_timer(self, is_empty: bool) -> bool:
        return bool(await self._evaluate(f"window[Symbol.for('crawler')]?.({is_empty:d})"))

    async def needed_worker(self) -> str | None:
        """Returns "shared" or "service" if the page counts on such a worker."""
        kind = await self._evaluate("window[Symbol.for('crawler worker')]?.()")
        return kind if kind in ("shared", "service") else None

    async def other_origins(self) -> list[str]:
        """Returns the frames that the page itself may not look into."""
        tree = (await self._call("Page.getFrameTree"))["frameTree"]
        frames = (child["frame"] for child in tree.get("childFrames", ()))
        own = tree["frame"]["securityOrigin"]
        return [
            f["id"] for f in frames if f["url"].startswith("http") and f["securityOrigin"] != own
        ]

    async def unload(self) -> None:
        """Unloads the page, which ends its scripts."""
        await self._stop_traffic()
        await self._call("Page.navigate", url="about:blank")
        self._send("Page.resetNavigationHistory")

    async def close(self) -> None:
        await self._stop_traffic()
        self.browser.listeners.pop(self._session, None)
        self.browser.send("Target.disposeBrowserContext", browserContextId=self._context)

    async def _stop_traffic(self) -> None:
        if traffic := self._traffic:
            self._traffic = None
            await traffic.stop()

    async def _evaluate(self, expression: str, **where: int) -> Any:
        how = {"returnByValue": True, "awaitPromise": True}
        reply = await self._call("Runtime.evaluate", expression=expression, **how, **where)
        if failure := reply.get("exceptionDetails"):
            cause = failure.get("exception", {}).get("description", failure["text"])
            raise BrowserError(f"the page cannot be read: {cause.splitlines()[0][:200]}")
        return reply["result"].get("value")

    def _send(self, method: str, **params: Any) -> None:
        self.browser.send(method, self._session, **params)

    async def _call(self, method: str, **params: Any) -> dict[str, Any]:
        """Calls a method of the tab, with a timeout.

        A tab that has crashed or hangs gives no reply at all.
        """
        reply = asyncio.ensure_future(self.browser.call(method, self._session, **params))
        silence = 0.0
        try:
            while not (await asyncio.wait([reply], timeout=_LOOK_SECONDS))[0]:
                if self._has_crashed:
                    raise BrowserError("its tab has crashed")
                if self._traffic and self._traffic.error:
                    raise self._traffic.error
                # A script may be waiting for us.
                silence += _LOOK_SECONDS * (not (self._traffic and self._traffic.has_any_request))
                if silence > _HANG_SECONDS:
                    raise BrowserError("a script on it does not end")
            return reply.result()
        finally:
            reply.cancel()

    def _hear(self, event: str, details: dict[str, Any]) -> None:
        if event == "Fetch.requestPaused":
            refuse = partial(self._send, "Fetch.failRequest", errorReason="Aborted")
            self._traffic.take(details) if self._traffic else refuse(requestId=details["requestId"])
        elif event == "Page.javascriptDialogOpening":
            self._send("Page.handleJavaScriptDialog", accept=details["type"] == "beforeunload")
        elif event == "Inspector.targetCrashed":
            self._has_crashed = True
        elif event == "Page.frameNavigated":
            self._worlds.pop(details["frame"]["id"], None)
        elif event == "Page.frameDetached":
            self._worlds.pop(details["frameId"], None)
