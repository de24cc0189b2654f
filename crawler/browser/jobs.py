"""What a caller gives the browser, and what it gets back."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple


class PageRequest(NamedTuple):
    """A request of a page."""

    url: str
    method: str
    headers: dict[str, str]
    body: bytes
    kind: str  # DevTools' resource type, such as Script or XHR.


class PageResponse(NamedTuple):
    """A response for a page. Its body is decoded."""

    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


class LoginForm(NamedTuple):
    """What to type into a page, by the names of its fields."""

    fields: Mapping[str, str]
    form: str | None


class Job(NamedTuple):
    """A page to render."""

    url: str
    document: PageResponse
    # None refuses a request. What it raises ends the rendering, and is raised in turn.
    fetch: Callable[[PageRequest], Awaitable[PageResponse | None]]
    take_cookies: Callable[[str, list[str]], None]  # Those that scripts have set, for a URL.
    cookies: Sequence[str] = ()  # As name=value, for scripts to read.
    storage: Mapping[str, Any] | None = None  # As a login has left it.
    wait_for: str | None = None
    scrolls: int = 0
    click: str | None = None
    login: LoginForm | None = None


class Rendered(NamedTuple):
    """A page as a person would see it."""

    html: str  # Without scripts, and with absolute links.
    moved_to: str | None  # Where a script has tried to take the browser.
    unloaded: list[str]  # The pictures, fonts and media that it has asked for.
    problems: list[str]  # Why something may be missing.
    address: str  # As it was once the page had loaded. A router may have changed it.
    clicks: int = 0
    storage: Mapping[str, Any] | None = None  # After a login.
