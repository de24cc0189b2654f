"""Search with each reader's own rights, on a real Samba: the first page, and 50 readers at once.

bin/python -m benchmarks.rights [sqlite|postgresql]...
"""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

from benchmarks import measure
from tests.support import servers
from tests.support.crawls import Driver
from tests.support.ftp import write_tree
from tests.support.office import PEOPLE, Office, Reader, start_page
from tests.support.processes import wait_for
from tests.support.site import prose

MATCHES = 5000
READERS = [f"reader{n}" for n in range(50)]
TURNS = 7


def connections_of(process, port):
    """Counts a process's open connections to a port."""
    own = set()
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(OSError):
            own.add(str(descriptor.readlink()))
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    established = (row for row in rows if row[3] == "01" and row[2].endswith(f":{port:04X}"))
    # The table may repeat a row while it changes.
    return len({f"socket:[{row[9]}]" for row in established} & own)


def first_page(reader):
    assert len(reader.get("search", q="report")["hits"]) == 30


def run(stack, store):
    root = stack.enter_context(servers.public_folder()) / "root"
    names = [f"docs/{n // 100}/{n}.txt" for n in range(MATCHES)]
    files = {name: f"report {prose(name, 300)}".encode() for name in names}
    files |= {f"more/{n // 100}/{n}.txt": prose(n).encode() for n in range(30_000)}
    office = Office(write_tree(root, files), (*PEOPLE, *READERS))
    for number, name in enumerate(names):
        if number % 10:  # File by file, so that no folder tells anything.
            office.give(name, "hr", 0o640)
    server = stack.enter_context(office.samba())
    redis = stack.enter_context(measure.fresh_redis())
    crawl = stack.enter_context(Driver(redis.folder, redis.url))
    if store == "postgresql":
        crawl.settings["STORE_URL"] = stack.enter_context(servers.Postgres()).new_database()
    crawl.command("run", office.seed(f"{server}/share/docs/"))
    page = start_page(crawl, "--read-only")
    Reader(page).wait_for_index()
    time.sleep(10)  # Copies are marked in the background.

    # Each is a new sign-in, of which nothing is remembered.
    readers = (Reader(page).sign_in(name) for name in READERS[:TURNS])
    times = [measure.timed(lambda reader=reader: first_page(reader)) for reader in readers]
    peer = [measure.timed(lambda: office.read_by_smbclient("bob", names[:310])) for _ in range(3)]
    print(
        f"{store}, first page: median {median(times):.2f} s, slowest {max(times):.2f} s; "
        f"smbclient tries 310 of these files in {median(peer):.2f} s"
    )
    every = measure.timed(lambda: Reader(page).sign_in("bob").hits("report"))
    print(f"  all {MATCHES // 10} hits, page by page: {every:.1f} s")

    def rate_during(work):
        before = crawl.frontier.tally().done
        seconds = measure.timed(work)
        assert crawl.frontier.tally().queued, "the crawl has ended too soon to be measured"
        return (crawl.frontier.tally().done - before) / seconds

    def count_connections():
        while not is_over.wait(0.02):
            counts.append(connections_of(crawl.ui, office.smb_port))

    def all_at_once():
        with ThreadPoolExecutor(len(READERS)) as pool:
            waits.extend(pool.map(lambda r: measure.timed(lambda: first_page(r)), readers))

    readers = [Reader(page).sign_in(name) for name in READERS]
    counts, waits, is_over = [], [], threading.Event()
    crawl.add_workers()
    crawl.push(office.seed(f"{server}/share/more/"))
    wait_for(lambda: crawl.frontier.tally().done > MATCHES + 500)
    alone = rate_during(lambda: time.sleep(5))
    threading.Thread(target=count_connections, daemon=True).start()
    beside = rate_during(all_at_once)
    is_over.set()
    print(
        f"  50 readers at once: at most {max(counts)} connections; median {median(waits):.1f} s, "
        f"the last after {max(waits):.1f} s; the crawl makes {beside:.0f} files a second, "
        f"and {alone:.0f} alone",
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("sqlite", "postgresql"):
        with ExitStack() as stack:
            run(stack, name)
