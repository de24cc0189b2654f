"""Reads what a tree has given: each entry of a directory becomes a URL, and a file a record."""

from crawler import urls
from crawler.bridge.faults import redirect_target
from crawler.entries import TreeEntry
from crawler.errors import Fault, FetchError
from crawler.extract.media_types import type_of_name
from crawler.frontier.shared import MISREAD_NAME
from crawler.items import DIRECTORY, UNCHANGED, Findings, Record
from crawler.omissions import Omission
from crawler.steps.read.links import LINKS_AT_A_TIME, Links
from crawler.steps.store.records import attach_bytes, record_of, skipped_record
from crawler.steps.visit import Fetched, Visit
from crawler.trees.job import Directory, File


async def read_tree(fetched: Fetched, links: Links) -> Record:
    visit = fetched.visit
    found = fetched.in_tree
    response = fetched.response
    if isinstance(found, Directory):
        return await _read_directory(visit, found, links)
    if isinstance(found, File):
        return _read_file(fetched, found, links)
    if not (target := redirect_target(response)):
        raise FetchError(Fault.IGNORED, "it answered in place of the server")
    location = urls.in_tree(target, visit.entry.url)
    links.redirect(location, TreeEntry(visit.entry.listed.kind))
    return record_of(visit, "redirect", response.status, location=location)


def _read_file(fetched: Fetched, file: File, links: Links) -> Record:
    visit = fetched.visit
    options = fetched.visit.seed.options
    if file.size is not None and file.size < (options.min_size or 0):
        links.refuse(Omission.MIN_SIZE)  # Its listing gave no size.
        return skipped_record(visit, 200)
    name = urls.file_name(visit.entry.url, options.ftp_encoding or "utf-8")
    if "\ufffd" in name:
        links.refuse(MISREAD_NAME)
    if file.outcome == "unchanged":
        return record_of(visit, UNCHANGED, 304)
    record = record_of(visit, "file", 200, name=name, content=None, content_type=None)
    record |= {"size": file.size, "sha256": None, "modified": file.modified}
    record |= dict.fromkeys(("path", "error", "error_code"))
    if file.outcome == "downloaded":
        attach_bytes(record, fetched)
        # Not otherwise: a recrawl with `download` on must not call it unchanged.
        record.known = {"size": file.size or 0, "modified": file.modified}
    else:
        record["content_type"] = type_of_name(name)
    return record


async def _read_directory(visit: Visit, directory: Directory, links: Links) -> Record:
    here = visit.entry
    if directory.path.rstrip(b"/") != urls.path_bytes(urls.without_query(here.url)).rstrip(b"/"):
        # A symbolic link. As a redirect, its target meets the scope and the Bloom filter.
        location = urls.tree_url(here.url, directory.path)
        links.redirect(location, TreeEntry("dir"))
        return record_of(visit, "redirect", 302, location=location)
    parents = list(directory.lineage) if here.listed.parents is None else here.listed.parents
    if directory.is_a_loop:
        links.refuse(Omission.LOOP)
        return record_of(visit, DIRECTORY, 200)
    parents = [*parents, directory.fingerprint] if directory.fingerprint else parents
    for number, listed in enumerate(directory.entries, 1):
        if number % LINKS_AT_A_TIME == 0:
            await links.pass_on()
        if listed.name in directory.unchanged:
            continue
        if listed.kind == "file":
            purpose = listed.as_purpose([] if directory.fingerprint else None)
        elif listed.kind == "link":
            purpose = TreeEntry(parents=parents if directory.fingerprint else None)
        elif listed.unique in parents:
            # Some servers show a link as a directory, and give it away only by this fact.
            links.refuse(Omission.LOOP)
            continue
        else:
            purpose = TreeEntry(
                "dir", parents=[*parents, listed.unique] if listed.unique else parents
            )
        path = directory.path + listed.name + (b"/" if listed.kind == "dir" else b"")
        links.follow(here.child(urls.tree_url(here.url, path), purpose))
    if directory.problem:
        raise FetchError(Fault.CUT_LISTING, directory.problem)
    record = record_of(visit, DIRECTORY, 200)
    record.findings = Findings(is_empty=not directory.entries)
    record.confirms = list(directory.unchanged.values())
    return record
