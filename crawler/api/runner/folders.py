"""The folders that `run` was given. Its workers may read them, in later passes too.

They are noted in the crawl's own folder, since whoever can push a seed can fill the store.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from crawler import urls
from crawler.api.context import Context
from crawler.errors import CrawlerError
from crawler.store.seeds import StoredSeeds
from crawler.utils import private

_NAME = "folders.json"


def allow(context: Context, seed_urls: Sequence[str]) -> None:
    """Notes the folders of these seeds, and raises if one is not there."""
    for path in map(_path_of, seed_urls):
        if not path.exists():
            raise CrawlerError(f"there is no folder {path}")
    if new := set(seed_urls) - set(noted := _noted(context)):
        private.make_folder(folder := context.config.crawl_dir)
        with open(partial := folder / f"{_NAME}.part", "w", opener=private.opener) as file:
            json.dump([*noted, *sorted(new)], file)
        partial.replace(folder / _NAME)


def roots(context: Context) -> list[Path]:
    """Returns FILE_ROOTS, and the noted folders whose seeds have not been forgotten."""
    with context.store(create=True) as store:
        living = [url for url in _noted(context) if StoredSeeds(store).named(url)]
    return [*context.config.file_roots, *map(_path_of, living)]


def _noted(context: Context) -> list[str]:
    path = context.config.crawl_dir / _NAME
    return json.loads(path.read_text()) if path.exists() else []


def _path_of(url: str) -> Path:
    return Path(os.fsdecode(urls.path_bytes(url)))
