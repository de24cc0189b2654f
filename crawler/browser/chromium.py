"""One Chromium process, and the DevTools protocol over its pipes."""

import asyncio
import itertools
import json
import os
import platform
import shutil
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from crawler.errors import NoBrowser

Listener = Callable[[str, dict[str, Any]], None]

# The headless shell comes first: it takes much less CPU than the whole browser.
_NAMES = (
    *("chromium-headless-shell", "chrome-headless-shell", "headless_shell"),
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
)
_APPLICATIONS = (Path("/Applications"),)
_BUNDLES = ("Chromium", "Google Chrome")
# What Fetch does not intercept, such as a WebSocket, goes to a proxy whose name never resolves.
_WITHOUT_NETWORK = (
    "--proxy-server=http://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
)
_UNUSED_FEATURES = (
    *("BackForwardCache", "RenderDocument", "PaintHolding", "Prerender2", "MediaRouter"),
    *("WebRtcHideLocalIpsWithMdns", "IsolateSandboxedIframes", "SpareRendererForSitePerProcess"),
    *("LocalNetworkAccessChecks", "HttpsUpgrades", "Translate", "OptimizationHints"),
)
_FLAGS = (
    *("--headless", "--remote-debugging-pipe", "--no-first-run", "--mute-audio", "--disable-gpu"),
    *("--disable-dev-shm-usage", "--disable-breakpad", "--disable-extensions", "--disable-sync"),
    *("--disable-background-timer-throttling", "--disable-renderer-backgrounding"),
    *("--disable-backgrounding-occluded-windows", "--block-new-web-contents"),
    # A page's frames then share its session. Those of other sites are never loaded.
    "--disable-site-isolation-trials",
    "--window-size=1280,1024",
    "--js-flags=--max-old-space-size=1024",
    f"--disable-features={','.join(_UNUSED_FEATURES)}",
)
# Chromium wants its pipes as descriptors 3 and 4. It exits when they close, as they do when this
# process ends in any way.
_WITH_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null 1>&2'
_LONGEST_MESSAGE = 256 * 1024 * 1024
_START_SECONDS = 60


class BrowserError(Exception):
    """A command has failed, or the tab or the browser has died."""


def find_chromium(setting: str | None) -> str:
    is_mac = platform.system() == "Darwin"
    folders = (*_APPLICATIONS, Path.home() / "Applications") if is_mac else ()
    bundles = [f"{folder}/{n}.app/Contents/MacOS/{n}" for folder in folders for n in _BUNDLES]
    if found := next(
        filter(None, map(shutil.which, [setting] if setting else [*_NAMES, *bundles])), None
    ):
        return found
    where = f"CHROMIUM_PATH is {setting}, which is no program" if setting else "none is on PATH"
    raise NoBrowser(
        f"rendering needs Chromium, and {where}: {_how_to_install()}, or name it in CHROMIUM_PATH"
    )


def _how_to_install() -> str:
    if platform.system() == "Darwin":
        return "install it, as with `brew install --cask google-chrome`"
    with suppress(OSError):
        if platform.freedesktop_os_release().get("ID") == "ubuntu":
            return "install Google Chrome's .deb, since Ubuntu's own Chromium is a snap"
    return "install it, as with `apt install chromium-headless-shell`"


def _advice(program: str, log: str) -> str:
    """Returns advice for the two ways in which it fails to start on Ubuntu.

    The sandbox stays on.
    """
    if "snap" in program or "snap" in log.lower():
        return f". A snap cannot use the crawler's folder: {_how_to_install()}"
    if "sandbox" in log.lower():
        return (
            ". AppArmor may forbid its sandbox: install Google Chrome's .deb, which brings a "
            "profile for that, or give this program a profile that allows `userns`"
        )
    return ""


class Chromium:
    """Commands go in and events come out. Once it has died, every command raises."""

    def __init__(self, process: asyncio.subprocess.Process, folder: Path) -> None:
        self._process = process
        self._folder = folder
        self._numbers = itertools.count(1)
        self._replies: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self.listeners: dict[str, Listener] = {}  # By session.
        self.is_alive = True
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, program: str, folder: Path, user_agent: str | None) -> Self:
        """Starts a browser. `folder` takes all that it writes."""
        folder.mkdir(parents=True)
        flags = [*_FLAGS, *_WITHOUT_NETWORK, f"--user-data-dir={folder}"]
        if user_agent:
            flags.append(f"--user-agent={user_agent}")
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # As root, it does not start with one.
        with (log := folder / "log").open("wb") as errors:
            process = await asyncio.create_subprocess_exec(
                *("sh", "-c", _WITH_PIPES, "sh", program, *flags),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=errors,
                limit=_LONGEST_MESSAGE,
                start_new_session=True,
                # A page that takes the browser over must not find the worker's secrets.
                env={"PATH": os.environ.get("PATH", os.defpath), "HOME": str(folder)},
            )
        browser = cls(process, folder)
        try:
            async with asyncio.timeout(_START_SECONDS):
                await browser.call("Browser.getVersion")
        except BaseException as error:
            lines = log.read_text(errors="replace").strip().splitlines() or ["it says nothing"]
            await browser.close()
            if not isinstance(error, BrowserError | TimeoutError):
                raise
            telling = next((line for line in lines if "sandbox" in line.lower()), lines[-1])
            advice = _advice(program, " ".join(lines))
            raise NoBrowser(f"{program} does not start: {telling[:300]}{advice}") from None
        return browser

    async def call(self, method: str, session: str = "", /, **params: Any) -> dict[str, Any]:
        if not self.is_alive:
            raise BrowserError("the browser has crashed")
        number = self.send(method, session, **params)
        self._replies[number] = asyncio.get_running_loop().create_future()
        try:
            return await self._replies[number]
        finally:
            del self._replies[number]

    def send(self, method: str, session: str = "", /, **params: Any) -> int:
        """Sends a command, and does not wait for the reply."""
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params}
        if self.is_alive and (pipe := self._process.stdin):
            pipe.write(json.dumps(message | ({"sessionId": session} if session else {})).encode())
            pipe.write(b"\0")
        return number

    async def resident_bytes(self) -> int:
        """Returns the memory of all its processes, less what they share, or 0 if that is
        unknown.
        """
        pages = 0
        for process in (await self.call("SystemInfo.getProcessInfo"))["processInfo"]:
            with suppress(OSError):
                _, resident, shared, *_ = Path(f"/proc/{process['id']}/statm").read_text().split()
                pages += int(resident) - int(shared)
        return pages * os.sysconf("SC_PAGE_SIZE")

    def kill(self) -> None:
        self.is_alive = False
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    async def close(self) -> None:
        self.kill()
        await self._reader
        await self._process.wait()
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    async def _read(self) -> None:
        assert self._process.stdout
        with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            while True:
                self._deliver(json.loads((await self._process.stdout.readuntil(b"\0"))[:-1]))
        self.is_alive = False
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(BrowserError("the browser has crashed"))

    def _deliver(self, message: dict[str, Any]) -> None:
        if "method" in message:
            if listener := self.listeners.get(message.get("sessionId", "")):
                listener(message["method"], message.get("params", {}))
        elif (reply := self._replies.get(message["id"])) and not reply.done():
            if "error" in message:
                reply.set_exception(BrowserError(message["error"]["message"]))
            else:
                reply.set_result(message["result"])
