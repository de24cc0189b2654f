"""Ranked search with snippets. Any text is a valid query."""

import re
from typing import Any

from crawler import terms, urls
from crawler.errors import CrawlerError
from crawler.store.database import marks, storable
from crawler.store.index import MAX_CHARACTERS, Phrase, index_of
from crawler.store.records import Store

MAX_QUERY_CHARACTERS = 1000
_BEFORE, _AFTER = 60, 180
_PART = re.compile(r'["“”«»「」]([^"“”«»「」]*)["“”«»「」]|([^\s"“”«»「」,;，；、]+)')
Span = tuple[int, int]


def parse_query(query: str) -> list[Phrase]:
    """Every word and quoted phrase must occur. A run of Han characters is a phrase."""
    if len(query) > MAX_QUERY_CHARACTERS:
        raise CrawlerError(f"a query may have at most {MAX_QUERY_CHARACTERS} characters")
    phrases: list[Phrase] = []
    for quoted, bare in _PART.findall(storable(query)):
        # In "Redis集群" the two scripts are two words.
        pieces = [quoted] if quoted else re.split(f"([{terms.UNSPACED}]+)", bare)
        phrases += filter(None, map(terms.split, pieces))
    return phrases


def search(
    store: Store, query: str, host: str = "", kind: str = "", type_: str = "", limit: int = 10
) -> list[dict[str, Any]]:
    """`highlights` are the offsets of the matches in `snippet`."""
    if not (phrases := parse_query(query)):
        return []
    where, values = _filters(store.crawl, *map(storable, (host, kind, type_)))
    ids = index_of(store.db).best(phrases, where, values, limit)
    rows = store.db.query(
        f"SELECT id, kind, url, title, content_type, size, substr(content, 1, {MAX_CHARACTERS}) "
        f"AS content FROM records WHERE id IN ({marks([0, *ids])})",
        0,
        *ids,
    )
    for row in rows:
        row["snippet"], row["highlights"] = snippet(row.pop("content") or "", phrases)
    return sorted(rows, key=lambda row: ids.index(row["id"]))


def _filters(crawl: str, host: str, kind: str, type_: str) -> tuple[str, list[Any]]:
    tests, values = ["crawl = ?"], [crawl]
    if host:
        name = host.lower().rpartition("://")[2].partition("/")[0]
        name = urls.ascii_host(re.sub(r":\d+$", "", name))
        tests += ["(host = ? OR host LIKE ? ESCAPE '!')"]
        values += [name, _ending_in(f".{name}")]
    if kind:
        tests += ["kind = ?"]
        values += [kind]
    if type_ := type_.lower().lstrip("."):
        by_name = "kind = 'file' AND lower(records.title) LIKE ? ESCAPE '!'"
        tests += [f"(content_type IN (?, ?, ?) OR {by_name})"]
        values += [type_, f"text/{type_}", f"application/{type_}", _ending_in(f".{type_}")]
    return " AND ".join(tests), list(values)


def _ending_in(text: str) -> str:
    """A pattern for LIKE in which no character of `text` is a wildcard."""
    return "%" + re.sub("[%_!]", r"!\g<0>", text)


def snippet(content: str, phrases: list[Phrase]) -> tuple[str, list[Span]]:
    text, first = _locate(content, phrases)
    start, end = max(first - _BEFORE, 0), first + _AFTER
    words = text[start:end].split()
    # The window's edges may have cut a word in two.
    if start and len(words) > 3 and not text[start - 1].isspace() and len(words[0]) < _BEFORE // 2:
        words = words[1:]
    shown = "…" * bool(start) + " ".join(words) + "…" * (end < len(text))
    spans = {
        span
        for word in terms.WORD.finditer(shown)
        for phrase in phrases
        if (span := _match(shown, word.start(), phrase))
    }
    merged: list[Span] = []
    for begin, finish in sorted(spans):
        if merged and begin <= merged[-1][1]:
            begin, earlier_finish = merged.pop()
            finish = max(finish, earlier_finish)
        merged.append((begin, finish))
    return shown, merged


def _locate(content: str, phrases: list[Phrase]) -> tuple[str, int]:
    """The text as it was written if a match shows in that, else normalized; and the place."""
    for form in (str, terms.normalize):
        text = form(content)
        for phrase in sorted(phrases, key=lambda phrase: -len("".join(phrase))):
            if (place := _first(text, phrase)) is not None:
                return text, place
    return content, 0


def _first(text: str, phrase: Phrase) -> int | None:
    # Stemming a whole text is slow, and a stem shares its start with its word.
    start = re.escape(phrase[0][:-1] or phrase[0]).replace("е", "[её]")
    for candidate in re.finditer(start, text, re.I):
        if _match(text, candidate.start(), phrase):
            return candidate.start()
    return None


def _match(text: str, start: int, phrase: Phrase) -> Span | None:
    if start and (before := terms.WORD.match(text, start - 1)) and before.end() > start:
        return None
    end = start
    for stem in phrase:
        word = terms.WORD.search(text, end)
        if not word or terms.stem(word[0]) != stem:
            return None
        end = word.end()
    return start, end
