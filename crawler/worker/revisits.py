"""From a record's row back to an entry, for a pass or for `retry`."""

import json

from crawler.entries import Entry, Known
from crawler.frontier.queues import Admission
from crawler.items import DIRECTORY
from crawler.policy.revisit import is_due
from crawler.schemes import scheme_of
from crawler.seeds.read_options import ReadOptions
from crawler.store.database import Row
from crawler.store.records import HOW_FETCHED
from crawler.worker.seeds import CompiledSeed

# What the functions below need of a row.
COLUMNS = f"id, kind, title, known, change, first_seen, fetched_at, changes, reading, {HOW_FETCHED}"


def is_wanted(row: Row, started: float, due_only: bool) -> bool:
    """Whether a pass that began at that time has yet to ask for it."""
    if not row["entry"] or row["fetched_at"] >= started:
        return False
    # Only its listing can show what is new in a directory, and listing is cheap.
    history = row["first_seen"], row["fetched_at"], row["changes"]
    return not due_only or row["kind"] == DIRECTORY or is_due(*history, started)


def readmission(row: Row, entry: Entry, seed: CompiledSeed) -> Admission:
    """It passes the filter by, so that no pass makes that grow."""
    entry.known = _validators(row, entry, seed)
    return seed.admission(entry, entry.depth, "revive")._replace(key=None)


def _validators(row: Row, entry: Entry, seed: CompiledSeed) -> Known:
    """Returns none where an answer of "not modified" would not do."""
    known: Known = json.loads(row["known"]) if row["known"] and row["change"] != "gone" else {}
    if row["kind"] == "page":
        mark = seed.options.read_options.mark("page")
        if (row["reading"] or ReadOptions().mark("page")) != mark or seed.needs_fetching_again(row):
            return {}
    elif seed.options.ftp_encoding and "\ufffd" in (row["title"] or ""):
        return {}  # Its name was read without that option.
    # A revisit record needs a response to refer to.
    needs_a_capture = seed.options.warc and scheme_of(entry.url).http_scheme
    return {} if needs_a_capture and "archived" not in known else known
