"""The one place where URLs are made and compared.

Everything else handles *normal* URLs: absolute, ASCII, written as a browser would send them, and
without fragment, credentials or default port.
"""

import os
import re
from functools import cache, lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

import ada_url

from crawler.schemes import PREFIXES, SCHEMES, scheme_of

if TYPE_CHECKING:
    from tldextract import TLDExtract

MAX_LENGTH = 4096

_IN_THE_URL_STANDARD = ("http:", "https:", "ftp:")
_PROXY_PORTS = {"http": 80, "socks5": 1080, "socks5h": 1080}
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")
_PATH = re.compile(r"/(?!/)|(?:~\w*|\.\.?)(?:/|$)")
_PLAIN_LINK = re.compile(
    r"(?:https?://(?:(?!xn--)[a-z\d-]+\.)+[a-z]{2,}|(?!//))(?:/(?!\.)[\w.~-]*)+", re.A
)
_EXTENSION = re.compile(r"[^/]\.\w{1,5}$")
_ROUTE = re.compile(r"#!?/[^#]+")
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")

# These two patterns are part of every stored key: changing them needs a new format version.
_SESSION_IN_PATH = re.compile(r";(?:jsessionid|phpsessid)=[^/;]*|/\(S\(\w+\)\)(?=/)", re.I)
_NOISE_PARAMETER = re.compile(
    r"(?:utm_\w+|gclid|dclid|fbclid|msclkid|yclid|ysclid|igshid|mc_cid|mc_eid|_ga|_openstat|spm"
    r"|phpsessid|jsessionid|aspsessionid\w*|cfid|cftoken|oscsid|zenid)(?:=|$)"
    # `sid=7` may be a story and `session=2` a talk, so these must also look like a token.
    r"|(?:sid|sessid|session|session_?id)=(?!\d+$)[a-z0-9]{20,}$",
    re.I,
)


def resolve(base: str, href: str, encoding: str = "utf-8") -> str | None:
    """Returns the normal URL that `href` leads to, or None if it is broken or cannot be crawled."""
    if not href.isascii() and encoding != "utf-8":
        # Browsers send a query in the page's encoding, and a path in UTF-8.
        path, separator, query = href.partition("?")
        href = path + separator + escape_non_ascii(query, encoding)
    try:
        url = ada_url.join_url(base, href)
        if not url.startswith(PREFIXES) or url.startswith("file:"):  # No link leads to a folder.
            return None
        if not url.startswith(_IN_THE_URL_STANDARD):
            url = _normal_as_ftp(url)
    except ValueError:
        return None
    url = url.partition("#")[0]
    if "@" in url and "@" in split(url)[1]:
        return _CREDENTIALS.sub("", url, count=1)
    return url


def resolve_if_plain(base: str, href: str) -> str | None:
    """Returns what `resolve` does for the usual link of a web page, which needs no parser.

    That is None for any other link. `base` must be a normal URL.
    """
    if not (base.startswith("http") and _PLAIN_LINK.fullmatch(href)):
        return None
    return origin(base) + href if href.startswith("/") else href


def of_folder(typed: str, beside: Path | None = None) -> str | None:
    """Returns the URL of what is written as a path, such as `~/Documents`. It asks no disk.

    A relative path that was written in a file starts `beside` that file.
    """
    if not _PATH.match(typed := typed.strip()):
        return None
    start = beside.parent if beside else Path()
    path = os.path.abspath(start / os.path.expanduser(typed))  # noqa: PTH100, PTH111
    slash = "" if _EXTENSION.search(path) else "/"
    return f"file://{quote(os.fsencode(path.rstrip('/')))}{slash}"


def with_route(url: str, href: str) -> str:
    """Returns `url`, which `href` leads to, with the fragment of `href` if that is `#/a` or `#!/a`.

    Only a seed that renders has such URLs.
    """
    route = _ROUTE.match(href, max(href.find("#"), 0)) if url.startswith("http") else None
    return url + quote(route[0], safe="#!$%&'()*+,/:;=?@[]") if route else url


def _normal_as_ftp(url: str) -> str:
    """Normalises a URL by the rules of ftp.

    A scheme that the URL standard does not know borrows the rules of ftp, all but the port.
    """
    scheme, _, rest = url.partition(":")
    port = ada_url.URL(url).port
    parsed = ada_url.URL(f"ftp:{rest}")
    is_default = port in ("", str(SCHEMES[scheme].port))
    host = parsed.hostname if is_default else f"{parsed.hostname}:{port}"
    return f"{scheme}://{host}{parsed.pathname}{parsed.search}"


def escape_non_ascii(text: str, encoding: str) -> str:
    return _NON_ASCII.sub(lambda run: quote(run[0].encode(encoding, "xmlcharrefreplace")), text)


def split(url: str) -> tuple[str, str, str]:
    """Returns the scheme, the host with its port, and the path with its query."""
    scheme, _, rest = url.partition("://")
    netloc, _, path = rest.partition("/")
    return scheme, netloc, "/" + path


def origin(url: str) -> str:
    return url[: url.find("/", url.find("://") + 3)]


def same_origin(one: str, other: str) -> bool:
    return one.startswith(f"{origin(other)}/")


@lru_cache(256)  # Each step of a fetch asks about the same few URLs.
def _server(url: str) -> str:
    """Returns the host and port, also of a URL that is not normal: in `ftp://a:b@c/`, `c`."""
    return split(url)[1].partition("?")[0].partition("#")[0].rpartition("@")[2]


def hostname(url: str) -> str:
    netloc = _server(url) or ("localhost" if url.startswith("file:") else "")
    return netloc[1:].partition("]")[0] if netloc.startswith("[") else netloc.partition(":")[0]


def port(url: str) -> int:
    return int(_server(url).rpartition("]")[2].partition(":")[2] or scheme_of(url).port)


def ascii_host(typed: str) -> str:
    """Returns a host name as it stands in a normal URL."""
    return ada_url.idna.encode(typed).decode() if not typed.isascii() else typed.lower()


def host(url: str) -> str:
    """Returns the unit of politeness. HTTP and HTTPS share one; an FTP server is another."""
    return scheme_of(url).host_prefix + _server(url)


def site(url: str) -> str:
    """Returns the host, taken as one with its `www.` twin."""
    return _server(url).removeprefix("www.")


@cache
def _suffix_list() -> "TLDExtract":
    from tldextract import TLDExtract

    # The list that ships with the library: a crawler should not fetch anything unasked.
    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


def domain(url: str) -> str:
    """Returns the registrable domain; for an intranet name, its last two labels."""
    name = hostname(url)
    parts = _suffix_list()(name)
    if parts.ipv4 or ":" in name:
        return name
    return parts.top_domain_under_public_suffix or ".".join(name.split(".")[-2:])


def path_bytes(url: str) -> bytes:
    """Returns the bytes that name `url` on its server."""
    return unquote_to_bytes(split(url)[2].partition("#")[0])


def as_http(url: str) -> str:
    """Returns the URL that goes on the wire.

    It differs only for WebDAV, whose scheme is our own.
    """
    scheme, _, rest = url.partition(":")
    return f"{SCHEMES[scheme].http_scheme or scheme}:{rest}" if scheme in SCHEMES else url


def in_tree(url: str, entry_url: str) -> str:
    """Returns an HTTP URL on the site of a WebDAV entry as a WebDAV URL, and any other as it is."""
    is_dav = entry_url.startswith("dav") and site(url) == site(entry_url)
    return re.sub("^http", "dav", url) if is_dav else url


def tree_url(server_url: str, path: bytes) -> str:
    scheme, netloc, _ = split(server_url)
    return f"{scheme}://{netloc}{quote(path)}"


def file_name(url: str, encoding: str = "utf-8") -> str:
    name = without_query(url).rstrip("/").rpartition("/")[2]
    return unquote_to_bytes(name).decode(encoding, "replace")


def without_query(url: str) -> str:
    return url.partition("?")[0] if scheme_of(url).has_query else url


def identity(url: str) -> str:
    """Returns what two normal URLs share when they name the same thing."""
    if not scheme_of(url).has_query:
        return tree_url(url, path_bytes(url))
    if "#" in url:
        page, _, route = url.partition("#")
        return f"{identity(page)}#{_ESCAPE.sub(_plain_escape, route)}"
    if "%" in url:
        url = _ESCAPE.sub(_plain_escape, url)
    path, _, query = url.partition("?")
    if ";" in path or "(" in path:
        path = _SESSION_IN_PATH.sub("", path)
    if query:
        query = "&".join(p for p in query.split("&") if p and not _NOISE_PARAMETER.match(p))
    return f"{path}?{query}" if query else path


def _plain_escape(escape: re.Match[str]) -> str:
    character = chr(int(escape[0][1:], 16))
    return character if _UNRESERVED.match(character) else escape[0].upper()


def request_key(url: str, method: str = "GET", body: bytes = b"", ftp_user: str = "") -> bytes:
    """Returns the key of a request in the Bloom filter and in the store."""
    head = f"{method} {identity(url)} {'' if ftp_user == 'anonymous' else ftp_user}\n"
    return blake2b(head.encode() + body, digest_size=16).digest()


def split_proxy(url: str) -> tuple[str, str, int, str, str]:
    """Returns scheme, host, port, user and password.

    The ValueError of a bad URL holds no password.
    """
    form = "write it as http://host:port or socks5://user:password@host:port"
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        port = parts.port
    except ValueError:
        raise ValueError(form) from None
    is_bare = not (parts.path.strip("/") or parts.query or parts.fragment)
    if parts.scheme not in _PROXY_PORTS or not parts.hostname or not is_bare:
        raise ValueError(form)
    login = unquote(parts.username or ""), unquote(parts.password or "")
    return parts.scheme, parts.hostname, port or _PROXY_PORTS[parts.scheme], *login


def redact(text: str) -> str:
    """Returns `text` without the credentials of the URLs in it."""
    text = re.sub(r"(?<=://)\S*@", "***@", text)
    return re.sub(r"(?i)(password=)[^&\s]*", r"\1***", text)


def readable(url: str, encoding: str = "utf-8") -> str:
    """Returns the URL for a person, with letters in place of escapes.

    It leads to the same place.
    """

    def letters(escapes: re.Match[str]) -> str:
        text = unquote_to_bytes(escapes[0]).decode(encoding, "replace")
        return text if text.isprintable() and "\ufffd" not in text else escapes[0]

    if "xn--" in (name := hostname(url)):
        url = url.replace(name, ada_url.idna_to_unicode(name), 1)
    return re.sub(r"(?:%[89A-Fa-f][0-9A-Fa-f])+", letters, url)


def windows_path(url: str) -> str | None:
    """Returns the path of a share's file as Windows writes it."""
    if not url.startswith("smb://"):
        return None
    path = unquote_to_bytes(split(url)[2]).decode(errors="replace")
    return "\\\\" + hostname(url) + path.replace("/", "\\")
