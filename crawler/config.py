"""The settings that this package reads, checked once and typed."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from crawler import settings as defaults
from crawler.errors import CrawlerError

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Size = Annotated[ByteSize, Field(ge=0)]
# Scrapy reads these as plain numbers.
SIZE_SETTINGS = ("DOWNLOAD_MAXSIZE", "DOWNLOAD_WARNSIZE", "SCRAPER_SLOT_MAX_ACTIVE_SIZE")
_BROWSER_WORDS = re.compile(
    r"mozilla|msie|trident|gecko|applewebkit|chrome|chromium|safari|firefox|version|mobile|edge?|opr"
)


def _as_dict(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _as_paths(value: Any) -> Any:
    is_one_text = isinstance(value, str | Path)
    return list(filter(None, str(value).split(os.pathsep))) if is_one_text else value


def _as_megabytes(value: Any) -> Any:
    has_unit = isinstance(value, str) and not value.strip().isdecimal()
    return TypeAdapter(ByteSize).validate_python(value) // 1_000_000 if has_unit else value


class Config(BaseModel):
    """Each field is the setting of the same name. settings.py has the defaults and reasons."""

    model_config = ConfigDict(alias_generator=str.upper, frozen=True, defer_build=True)

    redis_url: str | None
    redis_host: str | None = None
    redis_port: int | None = None
    redis_db: int | None = None
    redis_params: Annotated[dict[str, Any], BeforeValidator(_as_dict)] = {}
    redis_start_urls_key: str = "%(name)s:start_urls"
    redis_maxmemory: Size | None
    crawl_dir: Path
    crawl_name: Annotated[str, Field(pattern=r"^[^{}]+$")]
    store_url: str | None
    files_store: str | Path | None
    file_roots: Annotated[list[Path], BeforeValidator(_as_paths)]
    bloom_capacity: Annotated[int, Field(gt=0)]
    bloom_error_rate: Annotated[float, Field(gt=0, lt=1)]
    partitions: Annotated[int, Field(gt=0, le=1024)]
    lease_seconds: Annotated[float, Field(ge=1, allow_inf_nan=False)]
    host_patience_seconds: Positive
    max_crawl_delay: Seconds
    parse_seconds: Positive
    ocr_seconds: Positive
    parse_memory_mb: Annotated[int, BeforeValidator(_as_megabytes), Field(gt=0)]
    chromium_path: str | None
    render_seconds: Positive
    render_tabs: Annotated[int, Field(gt=0)]
    render_memory_mb: Annotated[int, BeforeValidator(_as_megabytes), Field(gt=0)]
    warc_max_bytes: Annotated[ByteSize, Field(gt=0)]
    job_hours: Annotated[float, Field(gt=0)]
    history_days: Seconds
    events_kept: Annotated[int, Field(gt=0)]
    notify_urls: str | list[str] | None
    # Off in the workers of a command that is to end. They start no pass by `every`, and leave
    # messages to that command.
    stays_up: bool = True
    ftp_user: str = "anonymous"
    ssh_known_hosts: str | Path | None
    sign_in_hours: Positive
    sign_in_tries: Annotated[int, Field(gt=0)]
    user_agent: str | None
    robotstxt_user_agent: str | None = None
    robotstxt_obey: bool
    download_delay: Seconds
    download_maxsize: Size
    download_warnsize: Size
    concurrent_requests: Annotated[int, Field(ge=0)]
    concurrent_requests_per_domain: Annotated[int, Field(gt=0)]
    concurrent_requests_per_address: Annotated[int, Field(ge=0)]
    connect_timeout: Seconds
    first_byte_timeout: Seconds
    retry_times: Annotated[int, Field(ge=0)]
    redirect_max_times: Annotated[int, Field(ge=0)]
    scraper_slot_max_active_size: Size

    @classmethod
    def load(cls, settings: Mapping[Any, Any], name: str = "sites") -> Self:
        """Take each value from `settings`, else from the environment, else from the defaults."""
        known = defaults.OWN | defaults.SITES
        values = known | {"CRAWL_NAME": name} | defaults.from_environment(known)
        for setting in map(str.upper, cls.model_fields):
            if settings.get(setting) is not None:
                values[setting] = settings[setting]
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            message = f"setting {first['loc'][0]}={first['input']}: {first['msg']}"
            raise CrawlerError(message) from None

    @property
    def seeds_key(self) -> str:
        return self.redis_start_urls_key % {"name": self.crawl_name}

    @property
    def store_location(self) -> str:
        return self.store_url or f"sqlite:///{self.crawl_dir.resolve() / 'crawl.sqlite'}"

    @property
    def files_location(self) -> str:
        return str(self.files_store or self.crawl_dir / "files")

    @property
    def robots_agent(self) -> str:
        """The product token that robots.txt and robots meta tags address."""
        agent = (self.robotstxt_user_agent or self.user_agent or "crawler").strip().lower()
        if agent.startswith("mozilla/"):
            # As in `Mozilla/5.0 (compatible; MyBot/1.0; +https://example.org/bot)`.
            bare = re.sub(r"\S*(?:://|@)\S*", "", agent)
            names = re.findall(r"compatible[;,] *([\w-]+)", bare) + re.findall(r"([\w-]+)/", bare)
            names += re.findall(r"[\w-]*(?:bot|crawler|spider)\b", bare)
            agent = next((name for name in names if not _BROWSER_WORDS.fullmatch(name)), agent)
        return re.split(r"[/(;+]", agent)[0].strip()
