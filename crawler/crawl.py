"""`crawler.Crawl`: every command as a method."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from os import PathLike
from typing import Any, Self, TextIO

from crawler.api import (
    copying,
    explaining,
    forgetting,
    jobs,
    reading,
    rereading,
    revisits,
    running,
    seeding,
    status,
    steering,
)
from crawler.api.context import Context, Listener, reporting_os_errors
from crawler.api.left_out import with_sentences
from crawler.api.seed_list import SeedList
from crawler.api.seeding import GivenSeed
from crawler.store.search.hits import Hits

Location = str | PathLike[str]
Data = dict[str, Any]


class Crawl:
    """One crawl: its queue in Redis, and its records in a store.

    Methods block, return plain data, print nothing and raise `CrawlerError`. Workers are processes
    of their own, so it does not matter whether this one runs an event loop.
    """

    def __init__(
        self,
        dir: Location | None = None,
        *,
        redis: str | None = None,
        store: str | None = None,
        name: str | None = None,
        settings: Mapping[str, Any] | None = None,
        progress: Listener | None = None,
    ) -> None:
        """Names a crawl, and opens or creates nothing yet.

        `progress` is called with a dict for each message.
        """
        named = {"CRAWL_DIR": dir, "REDIS_URL": redis, "STORE_URL": store, "CRAWL_NAME": name}
        given = {setting: value for setting, value in named.items() if value}
        self._context = Context({**(settings or {}), **given}, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of Redis. The embedded one stops once no other program uses it."""
        self._context.close()

    @property
    def name(self) -> str:
        return self._context.config.crawl_name

    @reporting_os_errors()
    def run(
        self,
        *seeds: GivenSeed,
        workers: int = 1,
        spider: Location | None = None,
        seeds_file: Location | None = None,
        config: Location | None = None,
        forever: bool = False,
        **options: Any,
    ) -> Data:
        """Crawl until nothing is left, and return `status()` with the `seconds` that it took.

        A seed is a URL, or a dict with `url` and options. `options` hold for every seed. Without
        seeds, the crawl resumes. KeyboardInterrupt stops the workers, and loses nothing.
        With `forever`, only that ends it, and it starts the passes of seeds with `every`.
        """
        given = seeding.read_seeds(self._context, seeds, seeds_file, config, options)
        chosen = running.WorkerOptions.checked(self._context, workers, spider)
        return running.run(self._context, given, chosen._replace(forever=forever))

    @reporting_os_errors()
    def seed(
        self,
        *seeds: GivenSeed,
        seeds_file: Location | None = None,
        config: Location | None = None,
        **options: Any,
    ) -> Data:
        """Add seeds for workers that run elsewhere."""
        given = seeding.read_seeds(self._context, seeds, seeds_file, config, options)
        return seeding.seed(self._context, given)

    @reporting_os_errors()
    def fetch(self, url: str, **options: Any) -> Data:
        """Returns the record of one page or file, with `markdown`. It stores nothing."""
        return jobs.fetch(self._context, url, options)

    @reporting_os_errors()
    def demo(self, *, workers: int = 1) -> Data:
        """Crawls a sample site and FTP tree, which are served on loopback meanwhile."""
        from crawler.api.demo import serve_sample

        with serve_sample(self._context.config.crawl_dir / "sample") as urls:
            self._context.say(
                "note", f"Serving {' and '.join(urls)}, with one link broken on purpose"
            )
            return self.run(*urls, workers=workers, delay=0.1)

    @reporting_os_errors()
    def recrawl(
        self, *seeds: str, due: bool = False, workers: int = 1, spider: Location | None = None
    ) -> Data:
        """Start a pass of these seeds, or of all. Returns what `run` does, with its `changes`.

        With 0 workers, it leaves the pass to those that run elsewhere, and returns at once.
        """
        chosen = running.WorkerOptions.checked(self._context, workers, spider, fewest=0)
        return revisits.recrawl(self._context, seeds, due, chosen)

    @reporting_os_errors()
    def retry(self, match: str = "") -> Data:
        """Queue failures, parked links and drops again, if URL, error or pattern holds `match`."""
        return revisits.retry(self._context, match)

    @reporting_os_errors()
    def status(self) -> Data:
        return with_sentences(status.status(self._context))

    @reporting_os_errors()
    def count_records(self) -> int:
        """Returns how many records the store has. It asks nothing of Redis."""
        if not self._context.has_store:
            return 0
        with self._context.store() as store:
            return sum(store.counts().values())

    @reporting_os_errors()
    def check(self) -> None:
        """Raises unless a worker on this machine is well."""
        status.check(self._context)

    @reporting_os_errors()
    def seeds(self) -> list[Data]:
        """Returns each seed with its `options`, its counts, its `state`, and `why` it is in that
        state.
        """
        return sorted((seed.as_dict() for seed in SeedList(self._context)), key=itemgetter("url"))

    @reporting_os_errors()
    def pause(self, part: str = "") -> bool:
        """Start no more fetches, or none for one seed or host. False if it was paused already."""
        return steering.pause(self._context, part)

    @reporting_os_errors()
    def resume(self, part: str = "") -> bool:
        """Lifts a pause, of all or of one seed or host. Returns False if it was not paused."""
        return steering.resume(self._context, part)

    @reporting_os_errors()
    def drop(self, text: str) -> Data:
        """Set aside a seed, or the URLs that hold `text`, now and until `retry` undoes it."""
        return steering.drop(self._context, text)

    @reporting_os_errors()
    def reset(self) -> None:
        """Delete the queue, seeds, filter, records and file bytes. WARC files stay."""
        forgetting.reset(self._context)

    @reporting_os_errors()
    def forget(self, text: str = "", *, gone: bool = False, dry_run: bool = False) -> Data:
        """Delete a seed and its records, or the URLs that hold `text`, or only what is `gone`.

        Returns the `seeds`, and how many `records` and `files`. A `dry_run` only counts.
        """
        return forgetting.forget(self._context, text, gone, dry_run)

    @reporting_os_errors()
    def copy(self, to_store: str, to_files: Location | None = None, *, merge: bool = False) -> Data:
        """Copy the whole crawl to another store, as it is at one moment, and the files too.

        With `merge`, add its records to another store of the same crawl instead.
        """
        return copying.copy(self._context, to_store, str(to_files) if to_files else None, merge)

    @reporting_os_errors()
    def changes(
        self, since: str = "", *, seed: str = "", tag: str = "", follow: bool = False
    ) -> Iterator[Data]:
        """Returns what is new, changed, gone or forgotten after a cursor or a time, the oldest
        first.

        Each has its `cursor`, and a changed one its `diff`. With `follow`, it never ends.
        """
        return reading.changes(self._context, since or "", seed, tag, follow)

    @reporting_os_errors()
    def explain(self, url: str) -> Data:
        """Returns what happened to `url`, or which rule refuses it."""
        return explaining.explain(self._context, url)

    @reporting_os_errors()
    def records(
        self,
        kind: str | Sequence[str] = (),
        *,
        changed: bool = False,
        match: str = "",
        host: str = "",
        seed: str = "",
    ) -> Iterator[Data]:
        """Yields the records one at a time, in constant memory.

        `changed` keeps what the last pass changed, and `match` is a regular expression for the URL.
        """
        return reading.records(
            self._context, reading.chosen(self._context, kind, changed, match, host, seed)
        )

    @reporting_os_errors()
    def search(
        self,
        query: str,
        *,
        host: str = "",
        kind: str = "",
        type: str = "",
        limit: int = 10,
        offset: int = 0,
        loose: bool = False,
        since: str = "",
        under: str = "",
    ) -> Hits:
        """Returns a list of the best records, each with a `snippet`.

        Its `total` counts all results.

        A `loose` search forgives typos and missing words, and the list's `note` says where it has.
        """
        only = reading.searched(host, kind, type, under)
        return reading.search(self._context, query, only, limit, offset, loose, since)

    @reporting_os_errors()
    def export(
        self,
        output: Location | TextIO,
        *,
        format: str | None = None,
        kind: str | Sequence[str] = (),
        changed: bool = False,
        match: str = "",
        host: str = "",
        seed: str = "",
        columns: str | Sequence[str] = (),
        rows: bool = False,
        current: bool = False,
        sync: bool = False,
        chunk_size: int | None = None,
    ) -> int:
        """Write to a path or an open text file. Returns how many records, rows or files."""
        only = reading.chosen(
            self._context, kind, changed, match, host, seed, may_be_forgotten=sync
        )
        only = only._replace(current=current)
        return reading.export(self._context, output, format, only, columns, rows, sync, chunk_size)

    @reporting_os_errors()
    def reread(
        self, seed: str | None = None, *, spider: Location | None = None, **options: Any
    ) -> Data:
        """Read stored pages and files again, with these options changed.

        Nothing is fetched, but for what your own code has seen. That `needs_spider`, and with a
        `spider` it gets a pass, since only a fetch gives a hook its response.
        """
        workers = running.WorkerOptions.checked(self._context, 1, spider)
        result = rereading.reread(self._context, seed, options)
        if not (spider and result["needs_spider"]):
            return result
        after = revisits.recrawl(self._context, [seed] if seed else [], False, workers)
        return result | after | {"read": result["read"] + result["needs_spider"], "needs_spider": 0}

    @contextmanager
    def ui(
        self,
        host: str = "127.0.0.1",
        port: int = 8642,
        token: str | None = None,
        read_only: bool = False,
        *,
        api_token: str | None = None,
        allow_private: bool = False,
        tls_cert: Location | None = None,
        tls_key: Location | None = None,
        trust_proxy: str | Sequence[str] = (),
    ) -> Iterator[str]:
        """Serves the live page and the APIs during a `with` block, and gives their URL."""
        from crawler.ui.guards import Tokens
        from crawler.ui.server import Address, Service, serve

        if any(each and len(each) < 12 for each in (token, api_token)):
            self._context.say("warning", "A token of under 12 characters is easy to guess.")
        service = Service(self._context, Tokens(token, api_token), read_only, allow_private)
        cert, key = (str(path) if path else None for path in (tls_cert, tls_key))
        proxies = [trust_proxy] if isinstance(trust_proxy, str) else trust_proxy
        with serve(service, Address(host, port, cert, key, proxies)) as url:
            yield url

    @reporting_os_errors()
    def mcp(self) -> None:
        """Serves an assistant on standard input and output, until that input ends."""
        from crawler.api.assistant import serve

        serve(self._context)
