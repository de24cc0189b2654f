"""A `Crawl`'s settings and connections."""

import shlex
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from crawler import urls
from crawler.api.runner.embedded import EmbeddedRedis, embedded_redis
from crawler.config import Config
from crawler.errors import CrawlerError, RedisBehind, SetupError
from crawler.frontier.crawl import NO_STORE, STORE, Frontier
from crawler.store.records import Store
from crawler.sync.pairing import Pairing, is_in_use, other_store
from crawler.sync.publishing import Publisher

if TYPE_CHECKING:
    from crawler.api.runner.spider_file import SpiderFile

Listener = Callable[[dict[str, Any]], object]


class Context:
    """Opens Redis when it is first needed, and keeps it until `close`. Any thread may use it."""

    def __init__(self, settings: Mapping[str, Any], listener: Listener | None) -> None:
        self._given = dict(settings)
        self._listener = listener
        self._start_folder = Path.cwd()  # A program may change its directory between two calls.
        self.embedded: EmbeddedRedis | None = None
        self.spider: SpiderFile | None = None  # The last one given, for later calls.
        self._frontier: Frontier | None = None
        self._lock = threading.Lock()
        self._opened = ExitStack()
        weakref.finalize(self, self._opened.close)
        self.configure()

    def configure(self, name: str = "sites", below: Mapping[str, Any] | None = None) -> None:
        """Loads the configuration.

        `name` and `below` are a spider's, and the settings that were given win over them.
        """
        self.close()
        settings = {**(below or {}), **self._given}
        config = Config.load(settings, name)
        folder = self._start_folder / config.crawl_dir
        self.config = config.model_copy(update={"crawl_dir": folder})
        # What a worker needs to find this crawl, whichever spider it runs.
        self.settings = settings | {"CRAWL_DIR": folder, "CRAWL_NAME": config.crawl_name}
        self._is_migrated = self._has_checked_files = self._has_probed = False

    def say(self, kind: Literal["progress", "note", "warning"], message: str, **more: Any) -> None:
        if self._listener:
            self._listener({"kind": kind, "message": message, **more})

    def frontier(self, create: bool = False) -> Frontier:
        """Returns the Redis that is named, or else the one in the crawl's folder, unchecked."""
        with self._lock:
            if not self._frontier:
                self._frontier = Frontier(self._config_with_redis(create))
                self._opened.callback(self._frontier.redis.close)
            return self._frontier.open()

    def paired_frontier(
        self, create: bool = False, to_change: bool = False, binds: bool = False
    ) -> Frontier:
        """Returns Redis once it fits the store. It raises if the store or the files are another's.

        A caller that is `to_change` the crawl also makes sure that the store is no mere copy. A
        crawl under the add-on stays without a store, unless the caller `binds` it to this one.
        """
        frontier = self.frontier(create or self.has_own_store)
        if frontier.meta.get(STORE) == NO_STORE and not binds:
            frontier.needs_store = False
            return frontier
        if not self.has_store and is_in_use(frontier):  # A refusal must leave no empty store.
            raise other_store(frontier, self.config.store_location.removeprefix("sqlite:///"))
        with self.store(create=True) as store:
            pairing = Pairing(frontier, store)
            if to_change and not self._has_probed:
                pairing.probe()
            if note := pairing.mend():
                self.say("warning", note)
            if not self._has_checked_files:
                pairing.check_files()
            self._has_checked_files = True
            self._has_probed |= to_change
        self.publish()
        return frontier.open()

    def publish(self) -> None:
        """Gives Redis what has been written to the store."""
        frontier = self.frontier()
        while frontier.needs_store:
            with self.store() as store:
                try:
                    Publisher(frontier, store).publish()
                    return
                except RedisBehind:  # It has been lost during this very command.
                    if note := Pairing(frontier.open(), store).mend():
                        self.say("warning", note)

    @property
    def flags(self) -> str:
        """Returns those by which a command in any folder finds this crawl, without passwords."""
        config = self.config
        named: dict[str, object] = {
            "dir": config.crawl_dir,
            "redis": config.redis_url,
            "store": config.store_url,
        }
        named["name"] = None if config.crawl_name == "sites" else config.crawl_name
        return " ".join(f"--{n} {shlex.quote(urls.redact(str(v)))}" for n, v in named.items() if v)

    @property
    def has_store(self) -> bool:
        """False if it is a SQLite file that is not there yet."""
        location = self.config.store_location
        return not location.startswith("sqlite:///") or Path(location[len("sqlite:///") :]).exists()

    @property
    def has_own_store(self) -> bool:
        """Whether its folder holds a store, such as a backup that has come without its Redis."""
        return not self.config.store_url and self.has_store

    @contextmanager
    def store(self, create: bool = False) -> Iterator[Store]:
        """Gives a connection of the caller's own."""
        with closing(Store(self.config)) as store:
            is_missing = not self.has_store
            if is_missing and not create:
                raise self._no_crawl("--store (STORE_URL)")
            if is_missing or not self._is_migrated:
                store.open()
                self._is_migrated = True
            yield store

    def close(self) -> None:
        with self._lock:
            self._frontier = self.embedded = None
            self._opened.close()

    def _config_with_redis(self, create: bool) -> Config:
        config = self.config
        if config.redis_url or config.redis_host or config.redis_port:
            return config
        folder = config.crawl_dir / "redis"
        if not create and not folder.exists():
            raise self._no_crawl("--redis (REDIS_URL)")
        self.embedded = self._opened.enter_context(embedded_redis(folder, config.redis_maxmemory))
        return config.model_copy(update={"redis_url": self.embedded.url})

    def _no_crawl(self, flag: str) -> CrawlerError:
        return SetupError(f"there is no crawl in {self.config.crawl_dir}: give its --dir or {flag}")


@contextmanager
def reporting_os_errors() -> Iterator[None]:
    """Turns an OSError into a SetupError, since a folder that cannot be written is bad set-up.

    A closed pipe is the caller's own affair.
    """
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CrawlerError(str(error)) from error
