"""Every test of `store` runs on SQLite and on PostgreSQL."""

from contextlib import closing

import pytest

from crawler.config import Config
from crawler.entries import Entry
from crawler.items import Record
from crawler.store.records import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def config(request, tmp_path):
    url = (
        request.getfixturevalue("postgres").new_database()
        if request.param == "postgresql"
        else None
    )
    return Config.load({"CRAWL_DIR": tmp_path, "STORE_URL": url})


@pytest.fixture
def store(config):
    with closing(Store(config).open()) as store:
        yield store


def record(path, content=None, kind="page", time=1, status=200, **fields):
    url = path if "://" in path else f"http://a.test{path}"
    made = Record(kind=kind, url=url, status=status, content=content, **fields)
    made.entry, made.time, made.known = Entry(url), time, {}
    return made
