"""Files a second: 2,000 small files on vsftpd, over 4 connections. Argument: rounds."""

import subprocess
import sys
from statistics import median

from benchmarks import measure
from tests.support import servers
from tests.support.crawls import Driver
from tests.support.ftp import ftp_server, write_tree
from tests.support.processes import program
from tests.support.site import prose

FILES = {f"d{n % 20}/{n}.txt": prose(n, 300).encode() for n in range(2000)}


def ours(url):
    """From the push of the seed until every file is listed, stored, read and acknowledged."""
    with measure.fresh_redis() as redis, Driver(redis.folder, redis.url) as crawl:
        crawl.add_workers()
        crawl.push(url)
        seconds = measure.timed(lambda: crawl.wait_until_done(len(FILES) + 21))
        return len(crawl.records("file")) / seconds


def stock(url, *flags):
    with measure.scratch() as folder:
        (folder / "urls").write_text("\n".join(f"{url}/{name}" for name in FILES))
        command = [
            sys.executable,
            "-m",
            "scrapy",
            "runspider",
            measure.PEERS / "stock_ftp.py",
            "-aurls=urls",
            *flags,
        ]
        count, rate = subprocess.check_output(
            command, cwd=folder, stderr=subprocess.DEVNULL
        ).split()
        assert int(count) == len(FILES)
        return float(rate)


def our_handler(url):
    return stock(url, '-sDOWNLOAD_HANDLERS={"ftp": "crawler.handlers.ftp.FTPHandler"}')


def lftp(url):
    with measure.scratch() as folder:
        command = [program("lftp"), "-c", f"open {url}; mirror --parallel=4 / {folder}"]
        seconds = measure.timed(lambda: subprocess.run(command, check=True))
        return len(list(folder.rglob("*.txt"))) / seconds


if __name__ == "__main__":
    with (
        servers.public_folder() as folder,
        ftp_server("vsftpd", write_tree(folder / "root", FILES)) as url,
    ):
        contenders = {
            "Scrapy's handler": stock,
            "our handler": our_handler,
            "whole crawl": ours,
            "lftp mirror": lftp,
        }
        turns = [[fetch(url) for fetch in contenders.values()] for _ in range(measure.rounds())]
    rates = list(map(median, zip(*turns, strict=True)))
    for name, rate in zip(contenders, rates, strict=True):
        print(f"{name:17} {rate:5.0f} files a second  {rate / rates[0]:.1f} times")
