"""The registry of URL schemes: which client fetches each, and how its URLs behave.

To add a kind of file server, write a `TreeClient` (see trees/base.py) and add a line to SCHEMES.
"""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Scheme:
    """All that differs between schemes. The defaults suit any server of directories and files."""

    port: int
    tree_client: str | None  # The import path of its TreeClient, unless it goes over HTTP.
    # Stands before the server's name wherever a host is named, and so sets politeness apart.
    host_prefix: str
    http_scheme: str = ""  # If it goes over HTTP: "http" or "https".
    is_tree: bool = True
    default_scope: str = "path"
    has_query: bool = False  # Otherwise `?` is part of a name, and a path is plain bytes.
    skips_media: bool = False  # Whether pictures, videos and programs are left out by default.
    uses_download_delay: bool = False  # Otherwise only a seed's own `delay` applies.
    # A small file may come faster than a round trip to Redis, so several are claimed for a slot.
    claims_batches: bool = True


_HTTP = Scheme(
    port=80,
    tree_client=None,
    host_prefix="",
    http_scheme="http",
    is_tree=False,
    default_scope="host",
    has_query=True,
    skips_media=True,
    uses_download_delay=True,
    claims_batches=False,
)

SCHEMES = {
    "http": _HTTP,
    "https": replace(_HTTP, port=443, http_scheme="https"),
    "ftp": Scheme(21, "crawler.trees.ftp.tree.FtpClient", "ftp://"),
    "ftps": Scheme(990, "crawler.trees.ftp.tree.FtpClient", "ftp://"),
    "sftp": Scheme(22, "crawler.trees.sftp.SftpClient", "sftp://"),
    "smb": Scheme(445, "crawler.trees.smb.SmbClient", "smb://"),
    "file": Scheme(0, "crawler.trees.folder.FolderClient", "file://"),
    "dav": Scheme(80, None, "dav://", http_scheme="http"),
    "davs": Scheme(443, None, "dav://", http_scheme="https"),
}
# Of Apache and nginx, of Python's http.server, and of IIS.
INDEX_TITLE = re.compile(r"^\s*(?:Index of |Directory listing for |\S+ - )/")
PREFIXES = tuple(f"{name}://" for name in SCHEMES)


def scheme_of(url: str) -> Scheme:
    """Returns the scheme of a URL.

    A scheme that only a project's own handler knows, such as s3, behaves as HTTP.
    """
    return SCHEMES.get(url[: url.find(":")], _HTTP)
