"""A record as the rest of the crawler sees it. What users see is `rows.to_record`."""

import json
from dataclasses import dataclass
from typing import NamedTuple, Self

from crawler.entries import Entry, Validators
from crawler.errors import OTHER, Fault
from crawler.items import HIDDEN_KINDS, OUT_OF_SIGHT, Findings, Link
from crawler.store.database import Row
from crawler.store.rows import links_of

# The columns of `StoredRecord`, in the order of its fields.
COLUMNS = """id, key, kind, url, seed_id, purpose, referrer, status, location, title, content_type,
    declared_type, size, modified, sha256, has_bytes,
    CASE WHEN kind = 'page' THEN content IS NOT NULL END AS has_text, reading, scripts,
    change, changes, first_seen, fetched_at, error, error_code, last_error, last_error_code,
    entry, known, findings,
    CASE WHEN kind <> 'page' AND url LIKE '%!%%' ESCAPE '!' AND extra LIKE '%"encoding":%'
        THEN extra END AS extra"""
# Such a file may be read after all, once the cap is raised.
PASSED_A_CAP = f"kind = 'file' AND error_code = '{Fault.PARSE_LIMIT.code}'"


@dataclass(slots=True)
class StoredRecord:
    """All of a record but its text and its links."""

    id: int
    key: bytes
    kind: str
    url: str
    seed_id: str
    purpose: str  # The `name` of its entry's purpose.
    referrer: str | None
    status: int | None
    location: str | None
    title: str | None  # Of a file, its name.
    content_type: str | None
    declared_type: str | None
    size: int | None
    modified: str | None
    sha256: str
    has_bytes: bool
    has_text: bool  # Of a page.
    reading: str | None  # The fingerprint of the options by which it was read.
    scripts: str | None  # Of a page: "needed", "run" or "partly run".
    change: str
    changes: int
    first_seen: float
    fetched_at: float
    error: str | None
    error_code: str | None
    last_error: str | None  # Of a later fetch that has failed, while the text is kept.
    last_error_code: str | None
    # These are decoded only when they are needed.
    _entry: str | None
    _validators: str | None
    _findings: str | None
    _extra: str | None

    @classmethod
    def from_row(cls, row: Row) -> Self:
        record = cls(*row.values())
        record.key = bytes(record.key)
        return record

    @property
    def has_entry(self) -> bool:
        return bool(self._entry)

    @property
    def entry(self) -> Entry | None:
        """A new entry that would fetch it again. None if nothing can, as for a subclass's item."""
        return Entry.decode(self._entry) if self._entry else None

    @property
    def validators(self) -> Validators:
        validators: Validators = json.loads(self._validators) if self._validators else {}
        return validators

    @property
    def findings(self) -> Findings:
        return Findings.from_json(self._findings)

    @property
    def encoding(self) -> str:
        """The encoding of the names in its URL."""
        return str(json.loads(self._extra or "{}").get("encoding", "utf-8"))

    @property
    def is_shown(self) -> bool:
        return self.kind not in HIDDEN_KINDS

    @property
    def is_gone(self) -> bool:
        return self.change == "gone"

    @property
    def is_in_sight(self) -> bool:
        return self.change not in OUT_OF_SIGHT

    @property
    def has_passed_a_cap(self) -> bool:
        """Whether it is a file that may be read after all, once a cap on parsing is raised."""
        return self.kind == "file" and self.error_code == Fault.PARSE_LIMIT.code

    @property
    def failure(self) -> "Failure | None":
        """Says why a retry would take it, if one would."""
        if self.kind == "failure":
            return Failure(self.last_error or self.error or "", self.error_code or OTHER)
        if self.last_error and not self.is_gone:
            return Failure(self.last_error, self.last_error_code or OTHER)
        if self.has_passed_a_cap:
            return Failure(self.error or "", Fault.PARSE_LIMIT.code)
        return None


class Failure(NamedTuple):
    """The error of a record's latest fetch or reading."""

    error: str
    code: str


class StoredPage(NamedTuple):
    """A record with what is needed to follow its links again. Only a page has any."""

    record: StoredRecord
    links: list[Link]
    content: str | None

    @classmethod
    def from_row(cls, row: Row) -> Self:
        """Takes `COLUMNS` and `PAGE_COLUMNS`."""
        links = links_of(row)
        del row["links"]
        content = row.pop("text")
        return cls(StoredRecord.from_row(row), list(map(Link._make, links)), content)


PAGE_COLUMNS = "links, CASE WHEN kind = 'page' THEN content END AS text"


class Owner(NamedTuple):
    """The seed that has a URL's record."""

    seed_id: str
    depth: int
    kind: str
    absent_at: float | None  # When it was last asked for, if it `IS_ABSENT`.
