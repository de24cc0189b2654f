"""Writes Scrapy's responses to a worker's WARC files."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from scrapy.http import Headers, Response

from crawler import urls
from crawler.config import Config
from crawler.items import Record, iso_time
from crawler.seeds.seed import Seed
from crawler.store.warc import Capture, Warc, close_abandoned
from crawler.worker.outages import Outages


class Archive:
    """`write` returns only once the records are in the file."""

    def __init__(self, config: Config, outages: Outages) -> None:
        self._folder = config.crawl_dir / "warc"
        self._warc = Warc(self._folder, config.warc_max_bytes)
        self._in_thread = partial(outages.outlast, ThreadPoolExecutor(1, "warc"))

    async def open(self) -> None:
        await self._in_thread(partial(close_abandoned, self._folder))

    async def close(self) -> None:
        await self._in_thread(self._warc.close)
        await self._in_thread(partial(close_abandoned, self._folder))

    async def write(self, capture: Capture) -> list[str]:
        """Returns what a later revisit must refer to."""
        return await self._in_thread(partial(self._warc.write, capture))


def capture_of(response: Response, seconds: float, seed: Seed | None) -> Capture:
    request = response.request
    assert request
    # A replay tells two POSTs apart by their bodies, but those may hold a password or a token.
    has_secrets = not seed or seed.has_web_credentials or bool(seed.form)
    return Capture(
        response.url.partition("#")[0],
        iso_time(seconds),
        request.method,
        _pairs(request.headers),
        b"" if has_secrets else request.body,
        response.status,
        _pairs(response.headers),
        response.body,
    )


def capture_of_record(record: Record, response: Response) -> Capture:
    earlier = (record.entry.known or {}).get("archived")
    capture = capture_of(response, record.time, record.seed)
    url = urls.as_http(record["url"].partition("#")[0])
    return capture._replace(url=url, path=record.spooled, earlier=earlier)


def _pairs(headers: Headers) -> list[tuple[str, str]]:
    return [
        (name.decode("latin-1"), value.decode("latin-1"))
        for name, values in headers.items()
        for value in values
    ]
