"""A job: a seed that stands alone, for one request of another program."""

from functools import cached_property
from typing import Self

from pydantic import model_validator
from pydantic_core import SchemaError, SchemaValidator, core_schema

from crawler import urls
from crawler.entries import JOB_MARK
from crawler.seeds.seed import Seed


class Job(Seed):
    """It has keys, a session and records of its own, and no passes. Nobody can push one."""

    job_id: str
    other_urls: tuple[str, ...] = ()  # Of a batch, beside `url`.
    only_lists: bool = False  # It notes the links that it finds, and does not fetch them.
    only_sitemaps: bool = False  # It follows no link of a page.
    keeps_source: bool = False  # A page's record has its HTML.
    drops_queries: bool = False
    only_paths: tuple[str, ...] = ()
    never_paths: tuple[str, ...] = ()
    paths_are_urls: bool = False  # Those two are matched against the whole URL.

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        for pattern in (*self.only_paths, *self.never_paths):
            safe_regex(pattern)
        return self

    @cached_property
    def id(self) -> str:
        return JOB_MARK + self.job_id

    @cached_property
    def session_id(self) -> str:
        return self.id

    def owns(self, url: str) -> bool:
        return super().owns(url) or urls.origin(url) in self._other_origins

    @cached_property
    def _other_origins(self) -> set[str]:
        return set(map(urls.origin, self.other_urls))


def safe_regex(pattern: str) -> SchemaValidator:
    """Compiles a stranger's pattern. Unlike `re`, this engine always takes linear time."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError as error:
        cause = str(error).rpartition("error:")[2].strip()
        raise ValueError(f"bad regular expression {pattern[:100]!r}: {cause}") from None
