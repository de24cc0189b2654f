"""Picks the search index of a database."""

from crawler.store.database import Database
from crawler.store.search.index import Index
from crawler.store.search.postgres import PostgresIndex
from crawler.store.search.sqlite import SqliteIndex


def index_of(database: Database) -> Index:
    return (SqliteIndex if database.dialect == "sqlite" else PostgresIndex)(database)
