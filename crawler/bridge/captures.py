"""A Scrapy response as a WARC file takes it."""

from scrapy.http import Headers, Response

from crawler.items import Record, iso_time
from crawler.policy.actions import has_credentials
from crawler.seeds import Seed
from crawler.store.warc import Capture


def capture_of(response: Response, seconds: float, seed: Seed | None) -> Capture:
    request = response.request
    assert request
    # A replay tells two POSTs apart by their bodies, but those may hold a password or a token.
    has_secrets = not seed or has_credentials(seed) or bool(seed.form)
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
    earlier = record.entry.extra.get("known", {}).get("archived")
    capture = capture_of(response, record.time, record.seed)
    return capture._replace(
        url=record["url"].partition("#")[0], path=record.spooled, earlier=earlier
    )


def _pairs(headers: Headers) -> list[tuple[str, str]]:
    return [
        (name.decode("latin-1"), value.decode("latin-1"))
        for name, values in headers.items()
        for value in values
    ]
