"""Seeds with options that Redis format 3 and store schema 6 were the last to have."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from crawler.frontier.crawl import Frontier
from crawler.frontier.seeds import SeedRegistry
from crawler.seeds.seed import Seed

DELETED_OPTIONS = ("http_user", "http_pass", "ftp_user", "ftp_password")
NO_LONGER_IN_META = ("ftp_tls", "ftp_encoding")
_AT_A_TIME = 250


def converted(values: dict[str, Any]) -> dict[str, Any]:
    """Returns a seed's values as they are written today. The seed keeps its id and its session.

    Scrapy has meta keys of the deleted options' names. `Seed` makes `user` and `password` of those
    that are for the seed's own scheme.
    """
    values, meta = dict(values), values.get("meta") or {}
    if not isinstance(meta, dict):
        return values
    logins = {name: values.pop(name) for name in DELETED_OPTIONS if name in values}
    values |= {name: meta[name] for name in NO_LONGER_IN_META if name in meta}
    kept = {name: value for name, value in meta.items() if name not in NO_LONGER_IN_META}
    values["meta"] = {name: value for name, value in logins.items() if value is not None} | kept
    return values


def seeds_in_redis(frontier: Frontier) -> Iterator[list[Seed]]:
    """Yields the seeds of an earlier format's registry, a batch at a time."""
    ids = (seed_id.decode() for seed_id, _ in frontier.redis.fields(frontier.key("seeds")))
    while batch := list(islice(ids, _AT_A_TIME)):
        texts = frontier.redis.one(SeedRegistry(frontier).lookup(*batch))
        yield [Seed.model_validate(converted(json.loads(text))) for text in texts if text]
