"""CPU per page on two Debian manuals, served by nginx. Argument: rounds."""

import re

from benchmarks import measure
from tests.support import servers


def contenders(base):
    url, inside = f"{base}/index.html", f"^{re.escape(base)}/[^#]*\\.html"
    nothing = "^$"
    peers = {
        "crawler": lambda whole: measure.ours({"url": url, "allow": inside if whole else nothing}),
        "scrapy-redis": lambda whole: measure.textbook(url, inside if whole else nothing),
        "wget2": lambda whole: measure.wget2(url, whole),
    }
    if measure.CRAWLEE.exists():
        peers["Crawlee"] = lambda whole: measure.crawlee(url, inside if whole else nothing)
    return peers


if __name__ == "__main__":
    for root in (servers.POSTGRES_MANUAL, servers.PYTHON_MANUAL):
        print(root)
        with measure.scratch() as folder, servers.nginx(folder, root) as (base, _):
            measure.compare(contenders(base), measure.rounds())
