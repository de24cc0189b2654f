"""The steps of store migrations that SQL alone cannot do. They run in its transaction."""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from crawler import urls
from crawler.entries import Entry, Requeue
from crawler.errors import CrawlerError
from crawler.items import Findings
from crawler.seeds.readers import NO_SERVER, checked_by
from crawler.seeds.seed import Seed
from crawler.store.base import Storage
from crawler.store.crawls import CrawlState, StoredCrawl
from crawler.store.database import Database, Row
from crawler.store.passes import Pass, PassState, StoredPasses, Work
from crawler.store.rows import RESERVED, packed_links
from crawler.store.seeds import StoredSeed, StoredSeeds
from crawler.upgrade import privacy
from crawler.upgrade.entries import without_former_methods
from crawler.upgrade.seeds import converted

_AT_A_TIME = 500
# Up to schema 6, a record's findings stood in its entry, under these names.
_FINDINGS = {
    "meta_nofollow": "says_nofollow",
    "commands": "commands",
    "has_requisites": "has_requisites",
    "skipped": "is_skipped",
}
_IN_AN_ENTRY = (*_FINDINGS, "requisite", "sitemap", "request", "method")
_IN_AN_ENTRY += "file_type", "parents", "ftp_user"
_CHARSETS = (
    *("utf-8", "gb18030", "big5", "shift_jis", "euc-jp", "euc-kr", "utf-16", "koi8-r", "koi8-u"),
    *("cp866", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("iso-8859-2", "iso-8859-5", "iso-8859-7", "iso-8859-15"),
)
_BYTES_COMPARED = 65_536
_LARGE_COLUMNS = ("extra", "links", "content")


def to_schema_7(store: Storage, from_version: int) -> None:
    db = store.db
    if db.dialect == "sqlite":
        db.query("PRAGMA secure_delete = ON")
    db.query("INSERT INTO store VALUES (?)", secrets.token_hex(8))
    _split_entries(store)
    _convert_held_rows(store)
    _rename_reserved_fields(store)
    _find_charsets(store)
    if from_version == 1:
        drop_former_methods(store)
    names = "SELECT crawl FROM old_passes UNION SELECT crawl FROM old_seeds"
    for row in db.query(f"{names} UNION SELECT crawl FROM records"):
        _convert_crawl(own := store.of_crawl(row["crawl"]))
        privacy.mask_forms(own)
        privacy.withhold_bins(own)
        privacy.redate_pages(own)
    if from_version:
        privacy.close_folders(store)


def compact(store: Storage, from_version: int) -> None:
    """Weighs each record, compresses its links, and notes its seed in other seeds' changes.

    Each is also indexed and compared with others anew.
    """
    db = store.db
    lengths = " + ".join(f"coalesce(length({name}), 0)" for name in _LARGE_COLUMNS)
    if db.dialect == "sqlite":
        _put_large_columns_last(db, lengths)
    else:
        db.query(f"UPDATE records SET weight = {lengths}, stage = 0")
    as_bytes = "CAST(links AS BLOB) AS links" if db.dialect == "sqlite" else "links"
    for rows in _records(store, as_bytes, "links IS NOT NULL"):
        packed = ((packed_links(bytes(row["links"]).decode()), row["id"]) for row in rows)
        db.run_many("UPDATE records SET links = ? WHERE id = ?", packed)
    owner = (
        "SELECT seed_id FROM records WHERE crawl = changes.crawl AND key = changes.key "
        "AND seed_id <> changes.seed_id"
    )
    db.query(f"UPDATE changes SET owner_id = ({owner}) WHERE EXISTS ({owner})")


def _put_large_columns_last(db: Database, weight: str) -> None:
    """Rewrites `records`. To reach a column, SQLite reads through all that stand before it."""
    columns = db.query("SELECT * FROM pragma_table_info('records') WHERE name <> 'id'")
    columns.sort(key=lambda column: column["name"] in _LARGE_COLUMNS)
    sql = "SELECT sql FROM sqlite_master WHERE tbl_name = 'records' AND type = 'index'"
    indexes = [row["sql"] for row in db.query(sql) if row["sql"]]
    db.query("ALTER TABLE records RENAME TO old_records")
    definitions = ", ".join(map(_definition, columns))
    db.query(f"CREATE TABLE records (id INTEGER PRIMARY KEY, {definitions}, UNIQUE (crawl, key))")
    new_values = {"weight": weight, "stage": "0"}
    values = (new_values.get(name := str(column["name"]), name) for column in columns)
    db.query(f"INSERT INTO records SELECT id, {', '.join(values)} FROM old_records")
    db.query("DROP TABLE old_records")
    for index in indexes:
        db.query(index)


def _definition(column: Row) -> str:
    parts = [column["name"], "BLOB" if column["name"] == "links" else column["type"]]
    if column["notnull"]:
        parts.append("NOT NULL")
    if column["dflt_value"] is not None:
        parts.append(f"DEFAULT {column['dflt_value']}")
    return " ".join(parts)


def drop_former_methods(store: Storage, crawl: str | None = None) -> None:
    """Converts the stored requests of one crawl, or of all."""
    for rows in _records(store, "crawl, entry", "purpose = 'request' AND entry IS NOT NULL"):
        store.db.run_many(
            "UPDATE records SET entry = ? WHERE id = ?",
            (
                (without_former_methods(r["entry"]), r["id"])
                for r in rows
                if crawl in (None, r["crawl"])
            ),
        )


def _split_entries(store: Storage) -> None:
    """Gives a record's purpose, user and findings columns of their own."""
    db = store.db
    db.query("UPDATE records SET purpose = '' WHERE host = ''")
    has_more = " OR ".join(f"""entry LIKE '%"{name}":%'""" for name in _IN_AN_ENTRY)
    for rows in _records(store, "entry", f"({has_more})"):
        db.run_many(
            "UPDATE records SET entry = ?, purpose = ?, tree_user = ?, findings = ? WHERE id = ?",
            ((*_entry_columns(row["entry"]), row["id"]) for row in rows),
        )
    # Whether a file has led to URLs was not noted. These may have.
    db.query(
        "UPDATE records SET findings = ? WHERE kind = 'file' AND findings IS NULL AND "
        "(purpose = 'sitemap' OR (purpose = 'link' AND depth = 0 AND url LIKE 'http%' AND size < ? "
        "AND (content_type LIKE '%xml' OR content_type LIKE '%gzip' "
        "OR content_type = 'text/plain')))",
        *(Findings(lists_urls=True).to_json(), 50_000_000),
    )


def _convert_held_rows(store: Storage) -> None:
    """Splits the entries of the rows that wait, as JSON, for the end of their pass."""
    for held in store.db.query("SELECT crawl, key FROM held"):
        own = "WHERE crawl = ? AND key = ?"
        key = (held["crawl"], held["key"])
        row = json.loads(store.db.query(f"SELECT data FROM held {own}", *key)[0]["data"])
        columns = _entry_columns(row["entry"]) if row["entry"] else (None, "", "", None)
        row |= dict(zip(("entry", "purpose", "tree_user", "findings"), columns, strict=True))
        store.db.query(f"UPDATE held SET data = ? {own}", json.dumps(row), *key)


def _entry_columns(text: str) -> tuple[str, str, str, str | None]:
    entry = Entry.decode(text)
    fields = json.loads(text.split(" ", 4)[4])[3]
    found = {new: fields[old] for old, new in _FINDINGS.items() if old in fields}
    findings = Findings(**found)
    return entry.encode(), entry.purpose.stored_name, entry.tree_user, findings.to_json()


def _rename_reserved_fields(store: Storage) -> None:
    """Renames a subclass's fields.

    A subclass's own `seed`, `tag` and `error_code` of a record have stood in for the store's.
    """
    has_one = " OR ".join(f"""extra LIKE '%"{name}":%'""" for name in RESERVED)
    for rows in _records(store, "extra", f"host <> '' AND ({has_one})"):
        renamed = (
            {f"own_{n}" if n in RESERVED else n: v for n, v in json.loads(row["extra"]).items()}
            for row in rows
        )
        texts = (json.dumps(extra, ensure_ascii=False, separators=(",", ":")) for extra in renamed)
        pairs = zip(texts, rows, strict=True)
        sql = "UPDATE records SET extra = ? WHERE id = ?"
        store.db.run_many(sql, ((text, row["id"]) for text, row in pairs))


def _find_charsets(store: Storage) -> None:
    """Fills in the charsets of stored pages.

    Schema 1 kept no Content-Type header. The text that it has shows which charset that named.
    """
    where = (
        "kind = 'file' AND has_bytes = 1 AND reading IS NULL AND declared_type IS NULL "
        "AND content_type LIKE 'text/%' AND url LIKE 'http%' AND content IS NOT NULL"
    )
    for rows in _records(store, "sha256, content_type, substr(content, 1, 20000) AS text", where):
        for row in (row for row in rows if not row["text"].isascii()):
            if charset := _charset_of(store, row):
                declared = f"{row['content_type']}; charset={charset}"
                sql = "UPDATE records SET declared_type = ? WHERE id = ?"
                store.db.query(sql, declared, row["id"])


def _charset_of(store: Storage, row: Row) -> str | None:
    words = [word for word in row["text"].split()[:-1] or [row["text"]] if not word.isascii()][:5]
    with suppress(CrawlerError, OSError):
        start = next(store.files.read(row["sha256"]), b"")[:_BYTES_COMPARED]
        for charset in _CHARSETS if words else ():
            text = start.decode(charset, "replace")
            if all(word in text for word in words):
                return charset
    return None


def _records(store: Storage, columns: str, where: str) -> Iterator[list[Row]]:
    """Yields those of every crawl in the store."""
    sql = (
        f"SELECT id, {columns} FROM records WHERE id > ? AND {where} ORDER BY id LIMIT {_AT_A_TIME}"
    )
    rows = store.db.query(sql, 0)
    while rows:
        yield rows
        rows = store.db.query(sql, rows[-1]["id"])


def _convert_crawl(store: Storage) -> None:
    """Gives a crawl its row, and makes passes of what its seeds' rows have said about those."""
    db = store.db
    crawl = StoredCrawl(store)
    after = ""
    state = crawl.state()
    for row in db.query("SELECT started FROM old_passes WHERE crawl = ?", store.crawl):
        state.recrawl_at = row["started"]
    sql = f"SELECT * FROM old_seeds WHERE crawl = ? AND id > ? ORDER BY id LIMIT {_AT_A_TIME}"
    while rows := db.query(sql, store.crawl, after):
        StoredSeeds(store).save(state, list(map(_seed_of, rows)))
        _convert_passes(store, state, rows)
        after = rows[-1]["id"]
    crawl.save(state)


def _seed_of(row: Row) -> StoredSeed:
    renamed = {"http_pass": "password", "ftp_password": "password"}
    lacks = [renamed.get(name, name) for name in (row["lacks"] or "").split()]
    seed = StoredSeed(row["id"], row["url"], row["site"], "", row["tag"], None, " ".join(lacks))
    seed.checked_by = NO_SERVER  # Until its options are known, it may have had any login.
    if row["options"] is not None:
        values = converted(json.loads(row["options"]))
        seed.options = json.dumps(values, ensure_ascii=False)
        with suppress(CrawlerError):  # It may not be whole without its secrets.
            whole = Seed.checked(values)
            seed.options = whole.to_json()
            seed.reach = whole.reach
            seed.checked_by = checked_by(whole, lacks)
            if whole.period and row["finished_at"]:
                seed.due_at = row["finished_at"] + whole.period
    elif row["site"] == "*":
        seed.site = urls.site(row["url"])
    return seed


def _convert_passes(store: Storage, state: CrawlState, rows: list[Row]) -> None:
    passes = StoredPasses(store)
    passes.save(list(map(_last_pass, rows)))
    for row in (row for row in rows if row["options"] is not None):
        is_revisiting = row["revisited_at"] > (row["finished_at"] or 0)
        if is_revisiting or not row["finished_at"]:
            relink = Requeue(row["id"], 0, relink=True) if row["needs_relink"] else None
            began = row["revisited_at"] if is_revisiting else row["finished_at"] or 0
            [opened] = passes.ask(
                state, [Work(row["id"], "if new", requeue=relink)], began
            ).values()
            opened.revisit = "all" if is_revisiting else ""
            passes.save([opened])


def _last_pass(row: Row) -> Pass:
    """Returns the seed's last finished pass. Without one, it has the number 0."""
    outcome = json.loads(row["outcome"] or "{}")
    event: dict[str, Any] = outcome.get("event", {})
    last = Pass(row["id"], event.get("pass", 0), row["revisited_at"] or row["finished_at"] or 0)
    last.state = PassState.FINISHED.value
    last.finished_at = row["finished_at"]
    last.revisited_at = row["revisited_at"]
    last.counted_to = row["counted_to"]
    last.parked = outcome.get("parked", 0)
    for name in ("new", "changed", "gone", "failed", "left_out", "of_other_seeds"):
        setattr(last, name, event.get(name, 0))
    last.since, last.cursor, last.error = (event.get(n, "") for n in ("since", "cursor", "error"))
    return last
