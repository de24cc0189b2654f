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


@cache
def _helpers() -> str:
    folder = files(__package__)
    parts = ((folder / name).read_text("utf-8") for name in ("watch.js", "snapshot.js", "act.js"))
    # Where no page stumbles over them.
    return (
        f"(() => {{ const helpers = window[Symbol.for('crawler')] = {{}};\n{''.join(parts)} }})()"
    )


class Tab:
    """It shares no cookie, storage or process with another."""

    def __init__(self, browser: Chromium, context: str, target: str, session: str) -> None:
        self.browser, self._context, self._target, self._session = browser, context, target, session
        self._traffic: Traffic | None = None
        self._cookies: set[str] = set()
        self._storage: object = None
        self._has_crashed = False
        self._frames: dict[int, tuple[str, str]] = {}  # The id and origin of each script context.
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
        await tab._call("Page.addScriptToEvaluateOnNewDocument", source=_helpers())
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
            source = _call_of("restoreStorage", job.storage)
            self._send("Page.addScriptToEvaluateOnNewDocument", source=source)
        if error := (await self._call("Page.navigate", url=job.url)).get("errorText"):
            raise BrowserError(f"the browser cannot show it: {error}")
        return traffic

    async def ask(self, helper: str, *arguments: object, context: int | None = None) -> Any:
        """Call a function of the scripts beside this file."""
        reply = await self._call(
            "Runtime.evaluate",
            expression=_call_of(helper, *arguments),
            returnByValue=True,
            awaitPromise=True,
            **({"contextId": context} if context else {}),
        )
        if failure := reply.get("exceptionDetails"):
            cause = failure.get("exception", {}).get("description", failure["text"])
            raise BrowserError(f"the page cannot be read: {cause.splitlines()[0][:200]}")
        return reply["result"].get("value")

    async def other_origins(self) -> list[int]:
        """The script contexts of the frames that the page itself may not look into."""
        self._frames.clear()
        await self._call("Runtime.enable")  # It announces those that there are.
        self._send("Runtime.disable")
        own = next((origin for frame, origin in self._frames.values() if frame == self._target), "")
        others = self._frames.items()
        return [number for number, (_, origin) in others if origin != own and "http" in origin]

    async def unload(self) -> None:
        """The page's scripts end here."""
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

    def _send(self, method: str, **params: Any) -> None:
        self.browser.send(method, self._session, **params)

    async def _call(self, method: str, **params: Any) -> dict[str, Any]:
        """A tab that has crashed or hangs gives no reply at all."""
        reply, silence = (
            asyncio.ensure_future(self.browser.call(method, self._session, **params)),
            0.0,
        )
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
        elif event == "Runtime.executionContextCreated":
            context = details["context"]
            self._frames[context["id"]] = context["auxData"]["frameId"], context["origin"]


def _call_of(helper: str, *arguments: object) -> str:
    return f"window[Symbol.for('crawler')].{helper}(...{json.dumps(arguments)})"
