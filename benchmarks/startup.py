"""How long `crawler --help` takes, and `crawler run` until its first request, beside Scrapy."""

import subprocess
import sys
import time
from statistics import median

from benchmarks import measure
from tests.support.crawls import Driver
from tests.support.site import Site, page


def help_seconds(module):
    command = [sys.executable, "-m", module, "--help"]
    return measure.timed(lambda: subprocess.run(command, capture_output=True))


def first_fetch_seconds(module, *command):
    with measure.scratch() as folder, Driver(folder, None) as crawl, Site({"/": page()}) as site:
        started = time.monotonic()
        crawl.start(*command, site.url, module=module).wait()
        return site.hits[0].started - started


if __name__ == "__main__":
    fetch = "fetch", "-sTELNETCONSOLE_ENABLED=0", "-sREMOTE_CONTROL_ENABLED=0"
    for module, *command in (("crawler", "run"), ("scrapy", *fetch)):
        helps = median(help_seconds(module) for _ in range(5))
        first = median(first_fetch_seconds(module, *command) for _ in range(5))
        print(f"{module}: --help {helps:.2f} s; first request of `{command[0]}` {first:.2f} s")
