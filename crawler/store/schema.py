"""The tables. A change to them is a new entry in MIGRATIONS; released entries never change."""

from pkgutil import resolve_name
from typing import NamedTuple

from crawler.errors import OTHER, SetupError
from crawler.store.base import Storage
from crawler.store.database import Database
from crawler.store.views import VIEWS

_TYPES = {
    "sqlite": {"id": "INTEGER PRIMARY KEY", "number": "INTEGER", "bytes": "BLOB"},
    "postgresql": {
        "id": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "number": "BIGINT",
        "bytes": "BYTEA",
    },
}

# The code of each error that schema 1 can hold, by a pattern for LIKE. The first match counts.
_CODES_BY_TEXT = {
    "file": {
        "%PARSE!_%": "parse_limit",
        "%encrypted:%": "encrypted",
        "%damaged:%": "damaged",
        "%the limit of%": "too_large",
    },
    "failure": {
        "HTTP %": "http_status",
        "FTP login refused%": "login",
        "FTP %": "ftp_status",
        "gave up on its host%": "host_down",
        "host name not found": "dns",
        "connection refused": "refused",
        "timed out%": "timeout",
        "connection lost": "connection",
        "Connection%Error:%": "connection",
        "TLS certificate%": "tls",
        "SSL%Error:%": "tls",
        "%larger than%": "too_large",
        "%whole body%": "incomplete",
        "got % of % bytes": "incomplete",
        "%listing%": "incomplete",
        "%redirect%": "redirects",
        "%login%": "login",
        "robots.txt%": "robots",
        "%(allow!_private)": "private_address",
        "a worker died%": "crash",
    },
}
_CODE_OF_OLD_ERROR = "CASE {} ELSE 'other' END".format(
    " ".join(
        f"WHEN kind = '{kind}' AND error LIKE '{pattern}' ESCAPE '!' THEN '{code}'"
        for kind, codes in _CODES_BY_TEXT.items()
        for pattern, code in codes.items()
    )
)
HAS_OWN_REQUEST = "purpose IN ('form', 'request')"
# Whether a record is from a file server, or not. A query must use these words to use an index.
FROM_A_TREE = "host <> '' AND (url NOT LIKE 'http%' OR kind = 'directory' OR purpose = 'listed')"
_FROM_A_TREE_IN_SCHEMA_2 = FROM_A_TREE.replace(
    "purpose = 'listed'", """entry LIKE '%"parents":%'"""
)
ON_THE_WEB = "host <> '' AND url LIKE 'http%' AND kind <> 'directory' AND purpose <> 'listed'"
# Whether something has led to it, and its server has said that it is not there.
IS_ABSENT = """(referrer IS NOT NULL AND purpose NOT IN ('form', 'request')
    AND (change = 'gone' OR (kind = 'failure' AND coalesce(status, 0) IN (404, 410))))"""
# Whether its latest fetch has failed. A query must say this too in these words.
IS_FAILING = "(kind = 'failure' OR (last_error IS NOT NULL AND change <> 'gone'))"

# The error of a record that `IS_FAILING`, and its code.
ERROR = "coalesce(last_error, error)"
ERROR_CODE = (
    f"coalesce(CASE WHEN kind = 'failure' THEN error_code ELSE last_error_code END, '{OTHER}')"
)

# What PostgreSQL's search index is made of. No row has to keep it.
_VECTOR = "array_to_tsvector(array_remove(string_to_array({}, ' '), ''))"
BY_TERMS = _VECTOR.format("terms")
BY_TITLE = _VECTOR.format("title")


class Conversion(NamedTuple):
    """A step that SQL alone cannot do, by the name of its function in upgrade/store.py."""

    name: str


# Each statement is for both databases, or a dict with one for each that needs it.
MIGRATIONS: list[list[str | dict[str, str] | Conversion]] = [
    [
        # Small columns come first: SQLite reads a row only as far as it must.
        """CREATE TABLE records (
            id {id},
            crawl TEXT NOT NULL,
            key {bytes} NOT NULL,
            kind TEXT NOT NULL,
            host TEXT NOT NULL,
            status INTEGER,
            depth INTEGER,
            size BIGINT,
            sha256 TEXT,
            content_type TEXT,
            modified TEXT,
            has_bytes INTEGER NOT NULL,
            fetched_at DOUBLE PRECISION NOT NULL,  -- when it was last asked for
            first_seen DOUBLE PRECISION NOT NULL,
            changed_at DOUBLE PRECISION NOT NULL,
            changes INTEGER NOT NULL,
            change TEXT NOT NULL,  -- new, changed or gone
            digest {bytes} NOT NULL,  -- of what must differ for it to count as changed
            stage INTEGER NOT NULL,  -- 0 stored, 1 checked for duplicates, 2 searchable
            url TEXT NOT NULL,
            referrer TEXT,
            location TEXT,
            error TEXT,
            last_error TEXT,  -- of a later fetch that failed, while the text is kept
            entry TEXT,  -- as it was queued, for `retry` and `recrawl`
            known TEXT,  -- JSON: validators
            title TEXT,  -- a file's name
            extra TEXT,  -- JSON: fields that have no column
            links TEXT,  -- JSON: [url, text, nofollow] of each
            content TEXT,
            UNIQUE (crawl, key)
        )""",
        "CREATE INDEX records_by_kind ON records (crawl, kind, id)",
        "CREATE INDEX records_behind ON records (crawl, stage, id) WHERE stage < 2",
        "CREATE INDEX records_by_bytes ON records (sha256) WHERE kind = 'file'",
        # A prefix, because PostgreSQL cannot index a long value.
        {
            "sqlite": "CREATE INDEX records_by_ftp_url ON records (crawl, substr(url, 1, 2000)) "
            "WHERE url LIKE 'ftp%'",
            "postgresql": "CREATE INDEX records_by_ftp_url ON records "
            "(crawl, (substr(url, 1, 2000) COLLATE \"C\")) WHERE url LIKE 'ftp%'",
        },
        "CREATE TABLE passes (crawl TEXT PRIMARY KEY, started DOUBLE PRECISION NOT NULL)",
        """CREATE TABLE sketches (
            id BIGINT PRIMARY KEY, original BIGINT, sketch {bytes} NOT NULL
        )""",
        "CREATE INDEX sketches_by_original ON sketches (original) WHERE original IS NOT NULL",
        "CREATE TABLE bands (band BIGINT, id BIGINT, PRIMARY KEY (band, id))",
        {
            "sqlite": "CREATE VIRTUAL TABLE search USING fts5(title, body, tokenize = 'ascii')",
            "postgresql": "CREATE TABLE search (id BIGINT PRIMARY KEY, "
            "title TSVECTOR NOT NULL, vector TSVECTOR NOT NULL, terms TEXT NOT NULL)",
        },
        {"postgresql": "CREATE INDEX search_by_title ON search USING GIN (title)"},
        {"postgresql": "CREATE INDEX search_by_vector ON search USING GIN (vector)"},
    ],
    [
        "ALTER TABLE records ADD COLUMN error_code TEXT",
        f"UPDATE records SET error_code = {_CODE_OF_OLD_ERROR} "
        "WHERE kind IN ('file', 'failure') AND error IS NOT NULL",
        "DROP INDEX records_by_ftp_url",
        {
            "sqlite": "CREATE INDEX records_by_tree_url ON records (crawl, substr(url, 1, 2000)) "
            f"WHERE {_FROM_A_TREE_IN_SCHEMA_2}",
            "postgresql": "CREATE INDEX records_by_tree_url ON records "
            f'(crawl, (substr(url, 1, 2000) COLLATE "C")) WHERE {_FROM_A_TREE_IN_SCHEMA_2}',
        },
    ],
    [
        """CREATE TABLE blocks (
            crawl TEXT, id TEXT, stored_at DOUBLE PRECISION NOT NULL, data {bytes} NOT NULL,
            PRIMARY KEY (crawl, id)
        )""",
    ],
    [
        "ALTER TABLE records ADD COLUMN reading TEXT",  # Its `ReadOptions.fingerprint`.
        "ALTER TABLE records ADD COLUMN declared_type TEXT",  # Of kept bytes, with the charset.
        "ALTER TABLE records ADD COLUMN matched TEXT",  # JSON: whether each selector has matched.
        "CREATE INDEX records_by_matched ON records (crawl, matched) WHERE matched IS NOT NULL",
        "CREATE INDEX records_with_scans ON records (crawl) WHERE error_code = 'needs_ocr'",
        "ALTER TABLE records ADD COLUMN scripts TEXT",  # Of a page: needed, run or partly run.
        "CREATE INDEX records_by_scripts ON records (crawl, scripts) WHERE scripts IS NOT NULL",
        "CREATE INDEX records_without_text ON records (crawl, kind) "
        "WHERE kind = 'page' AND content IS NULL",
        # Radicals now have the terms of their characters.
        {
            dialect: f"UPDATE records SET stage = 0 WHERE kind = 'file' AND content {has_radicals}"
            for dialect, has_radicals in (
                ("sqlite", "GLOB '*[⺀-⻳]*'"),
                ("postgresql", "~ '[⺀-⻳]'"),
            )
        },
    ],
    [
        "DROP INDEX records_with_scans",
        "CREATE INDEX records_not_read ON records (crawl, error_code) "
        "WHERE kind = 'file' AND error_code IS NOT NULL",
        # Sitemaps and litter leave the search index.
        """UPDATE records SET stage = 0 WHERE kind = 'file' AND (entry LIKE '%"sitemap":1%'
            OR title LIKE '~$%' OR title LIKE '.%' OR lower(title) LIKE '%thumbs.db'
            OR lower(title) = 'desktop.ini')""",
    ],
    [
        "ALTER TABLE records ADD COLUMN seed_id TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE records ADD COLUMN tag TEXT",
        "ALTER TABLE records ADD COLUMN last_error_code TEXT",
        # An entry starts with two digits, a space and its seed's id.
        # Every record is also indexed again, for its path and its row in `texts`.
        """UPDATE records SET stage = CASE WHEN stage > 0 THEN 1 ELSE 0 END,
            seed_id = CASE WHEN substr(entry, 4, 1) <> ' ' THEN substr(entry, 4, 10) ELSE '' END""",
        "CREATE INDEX records_by_seed ON records (crawl, seed_id, id)",
        f"CREATE INDEX records_failing ON records (crawl, seed_id) WHERE {IS_FAILING}",
        "CREATE INDEX pages_by_bytes ON records (sha256) WHERE kind = 'page' AND has_bytes = 1",
        """CREATE TABLE changes (
            crawl TEXT,
            number BIGINT,  -- from 1 in each crawl, in the order of the commits
            key {bytes} NOT NULL,  -- its record's
            seed_id TEXT NOT NULL,  -- whose pass has found it
            tag TEXT,
            at DOUBLE PRECISION NOT NULL,
            kind TEXT NOT NULL,
            change TEXT NOT NULL,
            diff TEXT,  -- JSON
            PRIMARY KEY (crawl, number)
        )""",
        "CREATE INDEX changes_by_seed ON changes (crawl, seed_id, number)",
        """INSERT INTO changes
            SELECT crawl, row_number() OVER (PARTITION BY crawl ORDER BY changed_at, id),
                key, seed_id, NULL, changed_at, kind, change, NULL
            FROM records WHERE kind NOT IN ('directory', 'unstored')""",
        "ALTER TABLE passes ADD COLUMN last_change BIGINT NOT NULL DEFAULT 0",
        # The log lacks changes up to this number.
        "ALTER TABLE passes ADD COLUMN trimmed_to BIGINT NOT NULL DEFAULT 0",
        """INSERT INTO passes (crawl, started, last_change)
            SELECT crawl, 0, max(number) FROM changes WHERE true GROUP BY crawl
            ON CONFLICT (crawl) DO UPDATE SET last_change = excluded.last_change""",
        """CREATE TABLE seeds (
            crawl TEXT,
            id TEXT,
            url TEXT NOT NULL,
            site TEXT NOT NULL,  -- its host without www., or * if its scope is wider
            tag TEXT,
            options TEXT,  -- JSON, without secrets. NULL if only its records tell of it.
            lacks TEXT,  -- the options that were left out as secrets
            revisited_at DOUBLE PRECISION NOT NULL DEFAULT 0,  -- when its last revisit began
            finished_at DOUBLE PRECISION,  -- NULL from its arrival until a pass is over
            counted_to BIGINT NOT NULL DEFAULT 0,  -- the last change that an event has counted
            outcome TEXT,  -- JSON of its last pass
            needs_relink INTEGER NOT NULL DEFAULT 0,  -- it has lost its queue or some records
            PRIMARY KEY (crawl, id)
        )""",
        "CREATE INDEX seeds_by_site ON seeds (crawl, site)",
        """INSERT INTO seeds (crawl, id, url, site)
            SELECT crawl, seed_id, min(url), '*' FROM records
            WHERE depth = 0 AND referrer IS NULL AND seed_id <> '' GROUP BY crawl, seed_id""",
        """UPDATE seeds SET counted_to =
            coalesce((SELECT last_change FROM passes WHERE passes.crawl = seeds.crawl), 0)""",
        # Rows that wait for the end of their pass (store/stand_ins.py).
        """CREATE TABLE held (
            crawl TEXT, key {bytes}, seed_id TEXT NOT NULL, sha256 TEXT,
            mark TEXT NOT NULL, old_mark TEXT NOT NULL, data TEXT NOT NULL,
            PRIMARY KEY (crawl, key)
        )""",
        "CREATE INDEX held_by_seed ON held (crawl, seed_id, mark)",
        # What a record had before, so that those bytes can be found and deleted.
        """CREATE TABLE old_bytes (
            crawl TEXT, key {bytes}, sha256 TEXT, at DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (crawl, key, sha256)
        )""",
        # Bytes that were deleted lately, and that a worker may still believe to be there.
        "CREATE TABLE erased (sha256 TEXT PRIMARY KEY, at DOUBLE PRECISION NOT NULL)",
        # Of each record in the search index. Equal texts have one hash, and no text has -id.
        """CREATE TABLE texts (
            id {number} PRIMARY KEY, hash BIGINT NOT NULL, dated DOUBLE PRECISION NOT NULL
        )""",
        "CREATE INDEX texts_by_hash ON texts (hash)",
    ],
    [
        "CREATE TABLE store (id TEXT NOT NULL)",  # One row, for the marker of its files.
        # Why it was queued: the `stored_name` of its entry's purpose.
        "ALTER TABLE records ADD COLUMN purpose TEXT NOT NULL DEFAULT 'link'",
        "ALTER TABLE records ADD COLUMN tree_user TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE records ADD COLUMN findings TEXT",  # JSON.
        # Since when its fetches have given an answer that is not believed (doubts.py).
        "ALTER TABLE records ADD COLUMN doubted_at DOUBLE PRECISION",
        "ALTER TABLE records ADD COLUMN last_status INTEGER",  # That came with `last_error`.
        "DROP INDEX records_by_tree_url",
        "ALTER TABLE changes ADD COLUMN stamp TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE changes ADD COLUMN url TEXT",  # Of a forgotten record.
        "ALTER TABLE erased ADD COLUMN is_done INTEGER NOT NULL DEFAULT 1",
        """CREATE TABLE logs (
            crawl TEXT PRIMARY KEY,
            last_change BIGINT NOT NULL,
            trimmed_to BIGINT NOT NULL DEFAULT 0,  -- the log lacks changes up to this number
            trimmed_stamp TEXT NOT NULL DEFAULT ''
        )""",
        """INSERT INTO logs (crawl, last_change, trimmed_to)
            SELECT crawl, last_change, trimmed_to FROM passes""",
        "CREATE TABLE old_passes AS SELECT * FROM passes",
        "CREATE TABLE old_seeds AS SELECT * FROM seeds",
        "CREATE INDEX old_seeds_by_id ON old_seeds (crawl, id)",
        "DROP TABLE passes",
        "DROP TABLE seeds",
        # The classes CrawlState, StoredSeed and Pass describe the columns of the next three.
        """CREATE TABLE crawls (
            crawl TEXT PRIMARY KEY, id TEXT NOT NULL,
            revision BIGINT NOT NULL, published BIGINT NOT NULL,
            last_task BIGINT NOT NULL, queued BIGINT NOT NULL,
            steering BIGINT NOT NULL, is_paused INTEGER NOT NULL,
            joins BIGINT NOT NULL, join_stamp TEXT NOT NULL,
            files_id TEXT NOT NULL, files_place TEXT NOT NULL,
            recrawl_at DOUBLE PRECISION NOT NULL, recrawl_of_all TEXT NOT NULL, recrawl_after TEXT
        )""",
        """CREATE TABLE seeds (
            crawl TEXT, id TEXT, url TEXT NOT NULL, site TEXT NOT NULL, reach TEXT NOT NULL,
            tag TEXT, options TEXT, lacks TEXT NOT NULL, secrets_stamp TEXT NOT NULL,
            revision BIGINT NOT NULL, is_forgotten INTEGER NOT NULL, due_at DOUBLE PRECISION,
            checked_by TEXT NOT NULL,
            PRIMARY KEY (crawl, id)
        )""",
        "CREATE INDEX seeds_by_reach ON seeds (crawl, site, reach)",
        "CREATE INDEX seeds_by_revision ON seeds (crawl, revision)",
        "CREATE INDEX seeds_checked ON seeds (crawl, checked_by, id) WHERE checked_by <> ''",
        "CREATE INDEX seeds_due ON seeds (crawl, due_at) WHERE due_at IS NOT NULL",
        """CREATE TABLE passes (
            crawl TEXT, seed_id TEXT, number BIGINT, started_at DOUBLE PRECISION NOT NULL,
            state TEXT NOT NULL, revisit TEXT NOT NULL, revisited_at DOUBLE PRECISION NOT NULL,
            checks_store INTEGER NOT NULL, has_seen_all INTEGER NOT NULL,
            has_asked_for_rest INTEGER NOT NULL, tags TEXT NOT NULL, last_task BIGINT NOT NULL,
            counted_to BIGINT NOT NULL, revision BIGINT, finished_at DOUBLE PRECISION,
            since TEXT NOT NULL, cursor TEXT NOT NULL,
            new BIGINT NOT NULL, changed BIGINT NOT NULL, gone BIGINT NOT NULL,
            failed BIGINT NOT NULL, left_out BIGINT NOT NULL, parked BIGINT NOT NULL,
            of_other_seeds BIGINT NOT NULL, owner_url TEXT, error TEXT NOT NULL,
            message_at DOUBLE PRECISION, message_tries INTEGER NOT NULL,
            message_sent_to TEXT NOT NULL,
            PRIMARY KEY (crawl, seed_id, number)
        )""",
        "CREATE INDEX passes_open ON passes (crawl, seed_id) WHERE state <> 'finished'",
        "CREATE INDEX passes_by_revision ON passes (crawl, revision) WHERE revision IS NOT NULL",
        "CREATE INDEX passes_to_tell ON passes (crawl, message_at) WHERE message_at IS NOT NULL",
        "CREATE INDEX passes_inside ON passes (crawl, owner_url) WHERE owner_url IS NOT NULL",
        # What open passes were asked to do, in that order. `work` is JSON of a `Work`.
        """CREATE TABLE tasks (
            crawl TEXT, number BIGINT, seed_id TEXT NOT NULL, work TEXT NOT NULL,
            PRIMARY KEY (crawl, number)
        )""",
        "CREATE INDEX tasks_by_seed ON tasks (crawl, seed_id)",
        """CREATE TABLE holds (
            crawl TEXT, label TEXT, reason TEXT NOT NULL, kind TEXT NOT NULL, target TEXT NOT NULL,
            has_lost_links INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (crawl, label)
        )""",
        # The characters of its text, links and `extra`, by which batches are measured.
        "ALTER TABLE records ADD COLUMN weight BIGINT NOT NULL DEFAULT 0",
        # When a listing has last shown a file to be unchanged. Its own row is dear to rewrite.
        "CREATE TABLE confirmations (id {number} PRIMARY KEY, at DOUBLE PRECISION NOT NULL)",
        "ALTER TABLE changes ADD COLUMN owner_id TEXT",  # Its record's seed, if that is another.
        Conversion("to_schema_7"),
        {
            "postgresql": "ALTER TABLE records ALTER links TYPE BYTEA "
            "USING convert_to(links, 'UTF8')"
        },
        Conversion("compact"),
        "CREATE INDEX changes_by_owner ON changes (crawl, owner_id, number) "
        "WHERE owner_id IS NOT NULL",
        "CREATE INDEX changes_with_diffs ON changes (crawl, key) WHERE diff IS NOT NULL",
        # Nobody had deleted the bands of earlier versions, so copies are marked anew.
        "DELETE FROM bands",
        "DELETE FROM sketches",
        # The search index has a row for each passage (search/index.py).
        "DROP TABLE search",
        "DELETE FROM texts",
        {
            "sqlite": "CREATE TABLE passages (id INTEGER PRIMARY KEY, record INTEGER NOT NULL, "
            "start INTEGER NOT NULL, stop INTEGER NOT NULL)",
            "postgresql": "CREATE TABLE passages (id {id}, record BIGINT NOT NULL, "
            "start INTEGER NOT NULL, stop INTEGER NOT NULL, title TEXT, terms TEXT NOT NULL)",
        },
        {
            "sqlite": "CREATE VIRTUAL TABLE search USING fts5(body, heading, title, "
            "content = '', tokenize = 'ascii')",
            "postgresql": "CREATE INDEX passages_by_record ON passages (record)",
        },
        {
            "sqlite": "CREATE TABLE indexed_terms (record INTEGER PRIMARY KEY, "
            "first_passage INTEGER NOT NULL, terms BLOB NOT NULL)",
            "postgresql": f"CREATE INDEX passages_by_terms ON passages USING GIN ({BY_TERMS}) "
            "WITH (gin_pending_list_limit = 64)",  # KB. Each search reads all that is pending.
        },
        {
            "sqlite": "ALTER TABLE store ADD COLUMN needs_purge INTEGER NOT NULL DEFAULT 0",
            "postgresql": f"CREATE INDEX passages_by_title ON passages USING GIN ({BY_TITLE}) "
            "WITH (fastupdate = off) WHERE title IS NOT NULL",
        },
        "CREATE INDEX records_withheld ON records (crawl) WHERE change = 'withheld'",
        {
            "sqlite": "CREATE INDEX records_by_web_url ON records (crawl, substr(url, 1, 2000)) "
            f"WHERE {ON_THE_WEB}",
            "postgresql": "CREATE INDEX records_by_web_url ON records "
            f'(crawl, (substr(url, 1, 2000) COLLATE "C")) WHERE {ON_THE_WEB}',
        },
        # StoredJob describes its columns.
        """CREATE TABLE jobs (
            id TEXT PRIMARY KEY, crawl TEXT NOT NULL, host TEXT NOT NULL, state TEXT NOT NULL,
            started_at DOUBLE PRECISION NOT NULL, expires_at DOUBLE PRECISION NOT NULL,
            most BIGINT NOT NULL, documents BIGINT NOT NULL, records BIGINT NOT NULL,
            asked TEXT NOT NULL
        )""",
        "CREATE INDEX jobs_running ON jobs (crawl) WHERE state = 'running'",
        "CREATE INDEX jobs_by_expiry ON jobs (crawl, expires_at)",
        """CREATE TABLE job_records (
            job TEXT, number BIGINT, key {bytes} NOT NULL, kind TEXT NOT NULL,
            weight BIGINT NOT NULL, data TEXT NOT NULL,  -- JSON
            PRIMARY KEY (job, number)
        )""",
        "CREATE INDEX job_records_by_key ON job_records (job, key)",
        *VIEWS,
        "DROP TABLE old_passes",
        "DROP TABLE old_seeds",
        {
            "sqlite": "CREATE INDEX records_by_tree_url ON records (crawl, substr(url, 1, 2000)) "
            f"WHERE {FROM_A_TREE}",
            "postgresql": "CREATE INDEX records_by_tree_url ON records "
            f'(crawl, (substr(url, 1, 2000) COLLATE "C")) WHERE {FROM_A_TREE}',
        },
    ],
]


def indexed_url(database: Database) -> str:
    """Returns a record's URL in the words of `records_by_tree_url` and `records_by_web_url`."""
    prefix = "substr(url, 1, 2000)"
    return f'{prefix} COLLATE "C"' if database.dialect == "postgresql" else prefix


def migrate(store: Storage) -> None:
    """Brings the store up to this version's schema, whole or not at all."""
    database = store.db
    # A store that is up to date is not written to, so that a reader needs no right to write.
    if database.has_table("schema_version") and _version(database) == len(MIGRATIONS):
        return
    with database.transaction("schema"):
        database.query("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)")
        if (version := _version(database)) > len(MIGRATIONS):
            raise SetupError(
                f"the store at {database.label} has schema version {version}, and this version "
                f"reads up to {len(MIGRATIONS)}: upgrade crawler"
            )
        for number, statements in enumerate(MIGRATIONS[version:], version + 1):
            for statement in statements:
                if isinstance(statement, Conversion):
                    resolve_name(f"crawler.upgrade.store:{statement.name}")(store, version)
                    continue
                sql = statement if isinstance(statement, str) else statement.get(database.dialect)
                if sql:
                    database.query(sql.format_map(_TYPES[database.dialect]))
            database.query("INSERT INTO schema_version VALUES (?)", number)


def _version(database: Database) -> int:
    return int(database.query("SELECT max(version) AS v FROM schema_version")[0]["v"] or 0)
