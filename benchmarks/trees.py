"""Small files a second and megabytes a second, for each protocol, beside lftp or rclone.

bin/python -m benchmarks.trees [vsftpd|openssh|samba|nginx|nginx-dav]...
"""

import os
import subprocess
import sys
import time
from contextlib import closing
from itertools import chain
from statistics import median
from urllib.parse import urlsplit

from benchmarks import measure
from benchmarks.ftp import FILES
from crawler.config import Config
from crawler.store.records import Store
from tests.support import servers, trees
from tests.support.crawls import Driver
from tests.support.ftp import write_tree
from tests.support.processes import program

LARGE_MB, TURNS = (500, 1000), int(os.environ.get("TURNS", 3))


def ours(served, folder, files, workers):
    """Seconds from the first request until every file is listed, stored and read."""
    with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        crawl.settings |= served.settings
        crawl.add_workers(workers)
        crawl.push({"url": f"{served.url}/{folder}/", **served.options})
        while not crawl.frontier.drained():
            time.sleep(0.1)
        ended = time.time()
        with closing(Store(Config.load(crawl.settings))) as store:
            assert store.counts() == {"file": files}, store.failures()
            return ended - store.db.query("SELECT min(fetched_at) AS time FROM records")[0]["time"]


def peer_command(served, folder, target):
    url = urlsplit(served.url)
    if url.scheme == "ftp":
        return [program("lftp"), "-c", f"open {served.url}; mirror --parallel=4 /{folder} {target}"]
    remote = _remote(url, served.options, folder)
    return [program("rclone"), "copy", "-q", "--config=/dev/null", *remote, target]


def peer(served, folder, files):
    with measure.scratch() as target:
        command = peer_command(served, folder, target)
        seconds = measure.timed(lambda: subprocess.run(command, check=True))
        assert sum(path.is_file() for path in target.rglob("*")) == files
        return seconds


def _remote(url, options, folder):
    web, place = f"http://{url.netloc}", f"{url.path}/{folder}"
    if url.scheme == "http":
        return [f"--http-url={web}", f":http:{folder}/"]
    if url.scheme == "dav":
        hidden = subprocess.check_output(["rclone", "obscure", options["password"]], text=True)
        login = f"--webdav-user={options['user']}", f"--webdav-pass={hidden.strip()}"
        return [f"--webdav-url={web}", *login, f":webdav:{folder}"]
    flags = [f"--{url.scheme}-host={url.hostname}", f"--{url.scheme}-port={url.port}"]
    if url.scheme == "smb":
        return [*flags, "--smb-user=guest", f":smb:{place[1:]}"]
    key = "--sftp-key-pem=" + options["ssh_key"].replace("\n", "\\n")
    return [
        *flags,
        f"--sftp-user={options['user']}",
        key,
        "--sftp-disable-hashcheck",
        f":sftp:{place}",
    ]


def turn(served):
    count = len(FILES)
    small = [count / ours(served, "small", count, workers) for workers in (1, 2)]
    small.append(count / peer(served, "small", count))
    large = ((mb / ours(served, mb, 1, 1), mb / peer(served, mb, 1)) for mb in LARGE_MB)
    return *small, *chain(*large)


def main():
    for name in sys.argv[1:] or ("vsftpd", "openssh", "samba", "nginx", "nginx-dav"):
        with servers.public_folder() as folder:
            write_tree(folder / "root/small", FILES)
            for mb in LARGE_MB:
                write_tree(folder / f"root/{mb}", {"a.bin": os.urandom(1_000_000) * mb})
            os.sync()  # Or the first contender would wait for the disk.
            with trees.SERVERS[name](folder / "root") as served:
                rates = list(map(median, zip(*(turn(served) for _ in range(TURNS)), strict=True)))
        small, large = rates[:3], rates[3:]
        print(
            f"{name:10} files a second: {small[0]:.0f}, with two workers {small[1]:.0f}, "
            f"peer {small[2]:.0f} ({small[1] / small[2]:.2f});  "
            "MB a second:",
            *(
                f"{own:.0f} of {mb} MB, peer {theirs:.0f} ({own / theirs:.2f});"
                for mb, own, theirs in zip(LARGE_MB, large[::2], large[1::2], strict=True)
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()
