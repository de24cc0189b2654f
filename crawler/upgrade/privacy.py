"""Takes out of a store of schema 6 or earlier what it should not have kept, or shown."""

import json
from contextlib import suppress
from pathlib import Path

from crawler.items import WITHHELD, iso_date
from crawler.policy.bins import is_in_a_bin
from crawler.seeds.changes import masked_form
from crawler.store.base import Storage
from crawler.store.files import Folder
from crawler.store.schema import FROM_A_TREE
from crawler.utils import private

_OF_ITS_SEED = "(SELECT {} FROM seeds WHERE seeds.crawl = records.crawl AND seeds.id = seed_id)"


def mask_forms(store: Storage) -> None:
    """Hides the values of every form. A list of words has chosen which, and let `pin` through."""
    options = f"{_OF_ITS_SEED.format('options')} AS options"
    for row in store.rows(f"id, extra, {options}", "purpose = 'form' AND extra IS NOT NULL"):
        terms = json.loads(row["options"] or "{}").get("search_terms", ())
        sql = "UPDATE records SET extra = ? WHERE id = ?"
        store.db.query(sql, _with_masked_form(row["extra"], terms), row["id"])
    sql = "SELECT key, data FROM held WHERE crawl = ? AND data LIKE ?"
    for held in store.db.query(sql, store.crawl, '%"purpose": "form"%'):
        row = json.loads(held["data"])
        row["extra"] = row["extra"] and _with_masked_form(row["extra"], ())
        sql = "UPDATE held SET data = ? WHERE crawl = ? AND key = ?"
        store.db.query(sql, json.dumps(row), store.crawl, held["key"])


def _with_masked_form(text: str, search_terms: tuple[str, ...]) -> str:
    extra = json.loads(text)
    if isinstance(extra.get("form"), str):
        extra["form"] = masked_form(extra["form"], search_terms)
    return json.dumps(extra, ensure_ascii=False, separators=(",", ":"))


def withhold_bins(store: Storage) -> None:
    """Takes the files in waste bins and snapshots out of sight. Passes no longer visit them."""
    columns = f"id, url, {_OF_ITS_SEED.format('url')} AS seed_url"
    for row in store.rows(columns, f"{FROM_A_TREE} AND kind = 'file' AND change <> 'gone'"):
        if row["seed_url"] and is_in_a_bin(row["url"], row["seed_url"]):
            sql = "UPDATE records SET change = ?, stage = 0 WHERE id = ?"
            store.db.query(sql, WITHHELD, row["id"])


def redate_pages(store: Storage) -> None:
    """Gives pages the date that their server has sent, where search took the day of the crawl."""
    for row in store.rows("id, known", "kind = 'page' AND change = 'new'"):
        modified = iso_date(json.loads(row["known"] or "{}").get("last_modified", ""))
        sql = "UPDATE records SET modified = ?, stage = 0 WHERE id = ?"
        store.db.query(sql, modified, row["id"])


def close_folders(store: Storage) -> None:
    """Keeps the machine's other users out of the database and the files."""
    places = [Path(store.files.location)] if isinstance(store.files, Folder) else []
    if store.db.dialect == "sqlite":
        database = Path(store.db.label)
        places += [*database.parent.glob(f"{database.name}*"), database.with_name("warc")]
    own_folder = store.crawl_dir.resolve()
    for place in places:
        # Elsewhere, several nodes may share a folder through its group.
        closed_to = 0o077 if place.resolve().is_relative_to(own_folder) else 0o007
        with suppress(OSError):
            place.chmod(place.stat().st_mode & ~closed_to)
    private.close_crawl_folder(own_folder)
