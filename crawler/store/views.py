"""The SQL views for people whose tools read the database. docs/results.md lists their columns."""

_TIME = {"sqlite": "datetime({}, 'unixepoch')", "postgresql": "to_timestamp({})"}
# PostgreSQL's JSON cannot hold a NUL.
_JSON = {"sqlite": "{}", "postgresql": r"replace({}, '\u0000', '\ufffd')::jsonb"}
_PART = {"sqlite": "json_extract({}, '$.{}')", "postgresql": "{} -> '{}'"}
_TEXT = {"sqlite": "json_extract({}, '$.{}')", "postgresql": "{} ->> '{}'"}
_MOMENT = {"sqlite": "datetime({})", "postgresql": "{}::timestamptz"}
_LARGER = {"sqlite": "max", "postgresql": "greatest"}
_SEED = "(SELECT url FROM seeds WHERE seeds.crawl = {0}.crawl AND seeds.id = {0}.seed_id) AS seed"


def _records(dialect: str) -> str:
    time = _TIME[dialect].format
    extra = _JSON[dialect].format("extra")
    text = _TEXT[dialect].format
    confirmed = "coalesce((SELECT at FROM confirmations WHERE confirmations.id = records.id), 0)"
    about = ("markdown", "language", "published", "author", "description", "canonical")
    return f"""CREATE VIEW crawl_records AS SELECT
        crawl, url, kind, status, depth, referrer, {_SEED.format("records")}, tag,
        CASE WHEN kind = 'file' THEN {text(extra, "title")} ELSE title END AS title,
        CASE WHEN kind = 'file' THEN title END AS name,
        content, {", ".join(f"{text(extra, name)} AS {name}" for name in about)},
        {_PART[dialect].format(extra, "fields")} AS fields,
        {_PART[dialect].format(extra, "rows")} AS "rows",
        content_type, size, sha256, {_MOMENT[dialect].format("modified")} AS modified,
        location, error, error_code, last_error, change,
        {time("first_seen")} AS first_seen, {time("changed_at")} AS changed_at,
        {time(f"{_LARGER[dialect]}(fetched_at, {confirmed})")} AS fetched_at
        FROM records WHERE kind NOT IN ('directory', 'unstored')"""


def _changes(dialect: str) -> str:
    return f"""CREATE VIEW crawl_changes AS SELECT
        changes.crawl, number, coalesce(changes.url, records.url) AS url, changes.kind,
        changes.change, {_TIME[dialect].format("at")} AS changed_at,
        {_SEED.format("changes")}, changes.tag, {_JSON[dialect].format("diff")} AS diff
        FROM changes LEFT JOIN records
            ON records.crawl = changes.crawl AND records.key = changes.key
        WHERE coalesce(changes.url, records.url) IS NOT NULL"""


# They are a part of schema 7. To change one, drop it and create it anew in a later migration.
VIEWS = [{dialect: view(dialect) for dialect in _TIME} for view in (_records, _changes)]
