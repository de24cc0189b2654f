"""Every default, with its reason. An environment variable of the same name overrides each."""

import os
from typing import Any

BOT_NAME = "crawler"
SPIDER_MODULES = ["crawler.spiders.sites"]
# Scrapy's default resolver knows no IPv6.
TWISTED_DNS_RESOLVER = "scrapy.resolver.CachingHostnameResolver"

# Settings that Scrapy does not have. They hold for `sites` and under the add-on alike.
OWN: dict[str, Any] = {
    # Without it `crawler` commands start their own Redis, and `scrapy crawl` uses localhost:6379.
    "REDIS_URL": None,
    # Of that Redis of their own. Default: a quarter of the machine's memory.
    "REDIS_MAXMEMORY": None,
    "CRAWL_DIR": "crawl-data",
    # Prefixes every Redis key and names the crawl's records. Default: the spider's name.
    "CRAWL_NAME": None,
    # Default: SQLite in CRAWL_DIR.
    "STORE_URL": None,
    # The folders that seeds may name, with `:` between them. Without any, a seed reads no disk.
    "FILE_ROOTS": "",
    # The next three are fixed when a crawl is created; later workers adopt them.
    "BLOOM_CAPACITY": 1_000_000,
    "BLOOM_ERROR_RATE": 1e-6,
    "PARTITIONS": 16,
    # How long a dead worker's URLs wait for another worker.
    "LEASE_SECONDS": 30,
    # How long a host may stay busy or down before its queue fails.
    "HOST_PATIENCE_SECONDS": 600,
    # A longer Crawl-delay is cut to this.
    "MAX_CRAWL_DELAY": 30,
    # Caps on the child process that reads one document.
    "PARSE_SECONDS": 60,
    "OCR_SECONDS": 900,
    "PARSE_MEMORY_MB": 2048,
    # Default: the first Chromium or Chrome on PATH.
    "CHROMIUM_PATH": None,
    # How long a page may take to become ready.
    "RENDER_SECONDS": 20,
    # Pages that one worker renders at once.
    "RENDER_TABS": 4,
    # A browser that has grown past this is replaced.
    "RENDER_MEMORY_MB": 1500,
    # The host keys that SFTP servers must have. Default: ~/.ssh/known_hosts.
    "SSH_KNOWN_HOSTS": None,
    # A WARC file is closed once it has passed this size.
    "WARC_MAX_BYTES": 1_000_000_000,
    # How long changes, earlier texts and the earlier bytes of files are kept.
    "HISTORY_DAYS": 90,
    # How long a job of the HTTP API may run, and its results can be read.
    "JOB_HOURS": 24,
    # How long a reader stays signed in.
    "SIGN_IN_HOURS": 10,
    # Wrong passwords for one name before a wait. Many domains lock an account at the third.
    "SIGN_IN_TRIES": 2,
    # About how many entries NAME:events keeps. In a small Redis, it keeps fewer.
    "EVENTS_KEPT": 10_000,
    # Apprise URLs. It is no seed option, so that whoever can push a seed cannot aim it.
    "NOTIFY_URLS": None,
}

# Scrapy's settings as `sites` wants them. A project's own values win.
SITES: dict[str, Any] = {
    # Default: a folder in CRAWL_DIR.
    "FILES_STORE": None,
    "USER_AGENT": "crawler/0.4 (Scrapy-based web and FTP crawler)",
    "ROBOTSTXT_OBEY": True,
    # Scrapy asks for English, and a multilingual site would answer in it.
    "DEFAULT_REQUEST_HEADERS": {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"},
    "DOWNLOAD_DELAY": 0.5,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 4,
    # Most of them wait on a socket, which costs next to nothing.
    "CONCURRENT_REQUESTS": 512,
    # Over all workers, for hosts that have a delay. 0 is no limit.
    "CONCURRENT_REQUESTS_PER_ADDRESS": 8,
    # Long enough for a lost packet to be sent again three times.
    "CONNECT_TIMEOUT": 10,
    # A host that misses it is known to be slow, and then gets the whole DOWNLOAD_TIMEOUT.
    "FIRST_BYTE_TIMEOUT": 15,
    # The longest silence. An HTTP body that only trickles counts as silent.
    "DOWNLOAD_TIMEOUT": 60,
    # For bodies that are held in memory. It limits streamed HTTP files only if a user sets it.
    "DOWNLOAD_MAXSIZE": 64 * 1024 * 1024,
    "DOWNLOAD_WARNSIZE": 0,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "RETRY_TIMES": 2,
    "REDIRECT_MAX_TIMES": 20,
    "SCHEDULER_PERSIST": True,
    "MAX_IDLE_TIME_BEFORE_CLOSE": 0,
    # Bytes of small responses that may wait for their commit before no new fetch starts. Large
    # ones have as many again, and wait on disk for their turn.
    "SCRAPER_SLOT_MAX_ACTIVE_SIZE": 20_000_000,
    "WARN_ON_GENERATOR_RETURN_VALUE": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "FEED_EXPORT_ENCODING": "utf-8",
    "LOG_LEVEL": "INFO",
}


def from_environment(defaults: dict[str, Any]) -> dict[str, str]:
    return {name: os.environ[name] for name in defaults if os.environ.get(name)}
