"""`scrapy crawl sites` as the supervisor runs it: it stops when its standard input closes."""

import json
import os
import signal
import sys
import threading

from scrapy.cmdline import execute


def _stop_with_parent() -> None:
    while os.read(0, 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    execute(
        ["scrapy", "crawl", "sites", *(f"-s{name}={value}" for name, value in settings.items())]
    )
