"""Optional libraries."""

import os
import subprocess
import sys
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path

from crawler.errors import CrawlerError

_MODULES = {"sftp": "asyncssh", "smb": "smbprotocol"}


def missing_extra(what: str, extra: str) -> CrawlerError:
    return CrawlerError(
        f"{what} needs the {extra!r} extra. In a checkout of crawler, run: pip install '.[{extra}]'"
    )


def lacks(extra: str) -> bool:
    return extra in _MODULES and not find_spec(_MODULES[extra])


def can_install() -> bool:
    """Only bin/crawler, whose environment is the checkout's own."""
    return "CRAWLER_CHECKOUT" in os.environ


def install(extra: str) -> None:
    root = Path(os.environ["CRAWLER_CHECKOUT"])
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--editable", f"{root}[{extra}]"]
    command += ["--constraint", str(root / "constraints.txt")]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise CrawlerError(f"cannot install the {extra!r} extra: {done.stderr.strip()[-500:]}")
    invalidate_caches()
