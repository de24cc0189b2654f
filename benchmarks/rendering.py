"""What rendering costs: beside scrapy-playwright, on a static manual, and over 1,000 pages.

python3 -m venv .tools/playwright && .tools/playwright/bin/pip install scrapy-playwright
bin/python -m benchmarks.rendering [peer|static|memory]...
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from benchmarks import measure
from crawler.browser.chromium import find_chromium
from tests.support import servers
from tests.support.crawls import Driver
from tests.support.processes import ROOT, browsers_in
from tests.support.site import prose

FEW, MANY = 5, 85
SHELL = """<!doctype html><meta charset=utf-8><link rel=stylesheet href=lib/themes/pure.css>
<div id=app></div><script src=lib/docsify.min.js></script>"""


@contextmanager
def docsify(pages):
    with measure.scratch() as folder:
        (root := folder / "root").mkdir()
        (root / "lib").symlink_to(ROOT / ".tools/npm/node_modules/docsify/lib")
        (root / "index.html").write_text(SHELL)
        for number in range(pages):
            links = (f"[{n}]({n}.md)" for n in range(5 * number + 1, min(5 * number + 6, pages)))
            parts = "".join(f"## Part\n\n{prose((number, n), 150)}\n\n" for n in range(5))
            (root / f"{number}.md").write_text(f"# Page {number}\n\n{parts}{' '.join(links)}")
        (root / "README.md").write_text("# Home")
        with servers.nginx(folder, root) as (url, _):
            yield url


def machine_cpu():
    """Of the whole machine, since nobody waits for a browser's processes to count theirs."""
    user, nice, system, _, _, irq, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft) / os.sysconf("SC_CLK_TCK")


def ours(url, pages):
    return measure.ours({"url": f"{url}/#/0", "render": "auto", "deny": "/$"}).pages


def peer(url, pages):
    with measure.scratch() as folder:
        launch = json.dumps({"executable_path": find_chromium(None)})
        command = [
            ROOT / ".tools/playwright/bin/scrapy",
            "runspider",
            "--nolog",
            "-o",
            "items.jsonl",
        ]
        command += [f"-aurl={url}", f"-apages={pages}", f"-sPLAYWRIGHT_LAUNCH_OPTIONS={launch}"]
        subprocess.run([*command, measure.PEERS / "playwright_spider.py"], cwd=folder, check=True)
        return len((folder / "items.jsonl").read_bytes().splitlines())


def cpu_of(crawl, pages):
    with docsify(pages) as url:
        before = machine_cpu()
        assert crawl(url, pages) == pages
        return machine_cpu() - before


def beside_peer():
    costs = {
        crawl.__name__: 1000 * (cpu_of(crawl, MANY) - cpu_of(crawl, FEW)) / (MANY - FEW)
        for crawl in (ours, peer)
    }
    ratio = costs["ours"] / costs["peer"]
    print(f"A page: {costs['ours']:.0f} ms; scrapy-playwright {costs['peer']:.0f} ms; {ratio:.2f}")


def static():
    with measure.scratch() as folder, servers.nginx(folder, servers.PYTHON_MANUAL) as (url, _):
        costs = {"never": [], "auto": []}
        for mode in [*costs] * 3:
            costs[mode].append(measure.ours({"url": f"{url}/", "render": mode}).cpu)
    ratio = median(costs["auto"]) / median(costs["never"])
    print(f"The Python manual: auto takes {ratio:.2f} of the CPU of never")


def megabytes(worker, folder):
    """The proportional set size of a worker and its browser."""
    total = 0
    for number in (worker.pid, *browsers_in(folder)):
        with suppress(OSError, IndexError):
            usage = Path(f"/proc/{number}/smaps_rollup").read_text()
            total += int(usage.split("Pss:")[1].split()[0])
    return total / 1000


def memory(pages=1000, step=200):
    with (
        docsify(pages) as url,
        measure.fresh_redis() as redis,
        Driver(redis.folder, redis.url) as crawl,
    ):
        [worker], peaks = crawl.add_workers(), [0] * (pages // step)
        crawl.push({"url": f"{url}/#/0", "render": "auto", "deny": "/$"})
        while (done := crawl.frontier.tally().done) < pages:
            peaks[done // step] = max(peaks[done // step], megabytes(worker, crawl.folder))
            time.sleep(1)
    print(f"Most megabytes in each {step} pages:", *(f"{peak:.0f}" for peak in peaks))


if __name__ == "__main__":
    parts = {"peer": beside_peer, "static": static, "memory": memory}
    for name in sys.argv[1:] or parts:
        parts[name]()
