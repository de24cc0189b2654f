"""Optional libraries."""

import os
import subprocess
import sys
from collections.abc import Callable
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path

from crawler.errors import CrawlerError

_MODULES = {"sftp": "asyncssh", "smb": "smbprotocol", "notify": "apprise", "mcp": "mcp"}


def missing_extra(what: str, extra: str) -> CrawlerError:
    return CrawlerError(
        f"{what} needs the {extra!r} extra. In a checkout of crawler, run: pip install '.[{extra}]'"
    )


def lacks(extra: str) -> bool:
    return extra in _MODULES and not find_spec(_MODULES[extra])


def provide(extra: str, user: str, say: Callable[[str], None]) -> None:
    """Raises if `user` needs an extra that is missing. Only bin/crawler installs it, since its
    environment is the checkout's own.
    """
    if lacks(extra):
        if "CRAWLER_CHECKOUT" not in os.environ:
            raise missing_extra(user, extra)
        say(f"Installing the {extra!r} extra. This happens once.")
        _install(extra)


def _install(extra: str) -> None:
    root = Path(os.environ["CRAWLER_CHECKOUT"])
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--editable", f"{root}[{extra}]"]
    command += ["--constraint", str(root / "constraints.txt")]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise CrawlerError(f"cannot install the {extra!r} extra: {done.stderr.strip()[-500:]}")
    invalidate_caches()
