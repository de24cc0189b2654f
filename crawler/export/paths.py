"""Where exported records go in a folder, so that links between them can be relative."""

import posixpath
from collections.abc import Mapping
from hashlib import sha256
from pathlib import PurePosixPath
from urllib.parse import quote, unquote_to_bytes

from crawler import urls

_MOST_REDIRECTS = 20


def segments(url: str, name: str = "", encoding: str = "utf-8") -> list[str]:
    """Returns the host, the directories and the name of a file, readable."""
    _, netloc, path = urls.split(urls.without_query(url))
    *folders, last = path[1:].split("/")
    readable = [unquote_to_bytes(part).decode(encoding, "replace") for part in (*folders, last)]
    return [netloc or "localhost", *readable[:-1], name or readable[-1]]


class Paths:
    """Gives each URL a path of its own. Of two that want the same, the first keeps it."""

    def __init__(self, wanted: Mapping[str, str], redirects: Mapping[str, str]) -> None:
        """Gives each URL a path. Both arguments are keyed by `urls.identity`."""
        self._paths: dict[str, str] = {}
        self._redirects = redirects
        # Some disks do not tell capitals from small letters.
        taken = {
            str(each).lower() for path in wanted.values() for each in PurePosixPath(path).parents
        }
        for name, path in wanted.items():
            stem, suffix = posixpath.splitext(path)
            if path.lower() in taken:
                path = f"{stem}~{sha256(name.encode()).hexdigest()[:8]}{suffix}"
            taken.add(path.lower())
            self._paths[name] = path

    def own(self, url: str) -> str | None:
        return self._paths.get(urls.identity(url))

    def link(self, base: str, href: str, here: str, encoding: str = "utf-8") -> str:
        """Returns a link from the file `here` to the folder's own copy, or else to the web."""
        address, separator, fragment = href.partition("#")
        if not (url := urls.resolve(base, address, encoding)):
            return href
        is_route = separator and fragment[:1] in ("/", "!")
        if path := is_route and self._after_redirects(urls.with_route(url, href)):
            separator = fragment = ""
        elif not address:
            return href
        path = path or self._after_redirects(url)
        target = quote(posixpath.relpath(path, posixpath.dirname(here))) if path else url
        return target + separator + fragment

    def _after_redirects(self, url: str) -> str | None:
        name = urls.identity(url)
        for _ in range(_MOST_REDIRECTS):
            if name in self._redirects:
                name = urls.identity(self._redirects[name])
        return self._paths.get(name)
