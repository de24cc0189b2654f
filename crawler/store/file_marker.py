"""A small file in FILES_STORE that says which files these are, and which stores use them."""

import json
import secrets
import socket
from pathlib import Path
from typing import NamedTuple

from crawler.errors import Mismatch
from crawler.store.base import Storage
from crawler.store.crawls import CrawlState, StoredCrawl
from crawler.store.files import MARKER, Files, Folder

_SAMPLES = 20


class Marker(NamedTuple):
    """What the file holds."""

    id: str
    stores: dict[str, str]  # Where each was last seen, by its id. A copy may share the files.


def check_files(store: Storage, has_workers: bool) -> None:
    """Raises unless FILES_STORE is the crawl's. A crawl that has no files yet takes it."""
    crawl = StoredCrawl(store)
    files = store.files
    state = crawl.state()
    marker = read(files)
    is_known = bool(marker and marker.id == state.files_id)
    if not (is_known or _may_take(store, state, marker, has_workers)):
        raise Mismatch(
            f"FILES_STORE is {files.location} here, and the files of crawl {store.crawl!r} are in "
            f"{state.files_place}. Give every node the same FILES_STORE: a shared folder, or "
            "s3://bucket/prefix"
        )
    if not marker:
        files.write_marker(_to_json(Marker(secrets.token_hex(8), {})), replace=False)
        marker = read(files)  # Another process may have been first.
        assert marker
    if store_id(store) not in marker.stores:
        # One that was in the same place has been replaced by this one.
        others = {id_: label for id_, label in marker.stores.items() if label != store.db.label}
        if others and not (is_known or _has_its_bytes(store)):
            raise Mismatch(
                f"the files in {files.location} belong to the store at {min(others.values())}, "
                f"and not to {store.db.label}. Give that STORE_URL, or another FILES_STORE"
            )
        add_user(store, marker._replace(stores=others))
    if not is_known:
        with crawl.change() as current:
            is_first = current.files_id in (state.files_id, marker.id)
            if is_first:
                current.files_id = marker.id
                current.files_place = place_of(files)
        if not is_first:  # Another node has just given the crawl its own files.
            check_files(store, has_workers=True)


def _may_take(store: Storage, state: CrawlState, marker: Marker | None, has_workers: bool) -> bool:
    """Whether the crawl may go on with files that are not marked as its own."""
    if not state.files_id or not (has_workers or _sample(store)):
        return True
    if marker:
        return False
    # Its files have been lost, or moved without their marker. A later pass fetches what is missing.
    was_local = not state.files_place.startswith("s3:")
    is_its_place = state.files_place == place_of(store.files) or (was_local and _is_beside(store))
    return (is_its_place and not has_workers) or _has_its_bytes(store)


def add_user(store: Storage, marker: Marker) -> None:
    stores = marker.stores | {store_id(store): store.db.label}
    store.files.write_marker(_to_json(marker._replace(stores=stores)), replace=True)


def other_users(store: Storage) -> list[str]:
    """Returns the other stores that use these files. While there is one, no bytes are deleted."""
    marker = read(store.files)
    own = store_id(store)
    return sorted(label for id_, label in marker.stores.items() if id_ != own) if marker else []


def read(files: Files) -> Marker | None:
    if (data := files.read_marker()) is None:
        return None
    try:
        return Marker(**json.loads(data))
    except (ValueError, TypeError):
        raise Mismatch(f"{files.location}/{MARKER} is damaged: delete it") from None


def store_id(store: Storage) -> str:
    return str(store.db.query("SELECT id FROM store")[0]["id"])


def place_of(files: Files) -> str:
    """Returns its location, with the machine if other machines may have their own."""
    is_local = isinstance(files, Folder)
    return f"{files.location} on {socket.gethostname()}" if is_local else files.location


def _is_beside(store: Storage) -> bool:
    """Whether the files are in a crawl's folder that also holds the store."""
    beside = Path(store.db.label).resolve().with_name("files")
    return store.db.dialect == "sqlite" and Path(store.files.location) == beside


def _has_its_bytes(store: Storage) -> bool:
    return any(map(store.files.has, _sample(store)))


def _sample(store: Storage) -> list[str]:
    """Returns the hashes of a few of the crawl's bytes."""
    hashes = []
    for kind in ("file", "page"):  # Each has an index of its own.
        sql = f"SELECT sha256 FROM records WHERE kind = '{kind}' AND has_bytes = 1 AND crawl = ?"
        hashes += [row["sha256"] for row in store.db.query(f"{sql} LIMIT {_SAMPLES}", store.crawl)]
    return hashes


def _to_json(marker: Marker) -> bytes:
    return json.dumps(marker._asdict(), indent=2, ensure_ascii=False).encode() + b"\n"
