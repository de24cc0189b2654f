"""Our own HTTP API. The page uses no other. The docstrings go into /openapi.json."""

from itertools import chain
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from crawler.store.database import storable
from crawler.ui.guards import Json, Tokens
from crawler.ui.live import LiveView
from crawler.ui.metrics import metrics
from crawler.ui.reader import ReaderView

Text = Annotated[str, AfterValidator(storable)]


class Problem(BaseModel):
    """Every error has this body."""

    success: bool = False
    error: str


ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, 503: {"model": Problem}}


class Parameters(BaseModel):
    """What a request names. A view gets only those that were given."""

    def given(self) -> dict[str, Any]:
        return self.model_dump(include=self.model_fields_set)


class Paged(Parameters):
    """For a list that comes in pages."""

    offset: Text = Field("", description="How many to skip")


class Search(Paged):
    """As the flags of `crawler search`."""

    q: Text = Field("", description="Words, quoted phrases, or a question")
    host: Text = ""
    kind: Text = Field("", description="page or file")
    type: Text = Field("", description="An extension or a media type")
    under: Text = Field("", description="A URL, or a share's path")
    since: Text = Field("", description="Such as 2026-03-05 or 30d")


class OneRecord(Parameters):
    """Either names a record."""

    url: Text = ""
    key: Text = Field("", description="As a hit has it")


class RecordView(OneRecord):
    """A record, opened at a match."""

    q: Text = ""
    at: Text = Field("", description="A place in its text")
    whole: Text = ""


class Directory(Paged):
    """Without a URL, the tops of all trees."""

    url: Text = ""


class Changes(Parameters):
    """As the flags of `crawler changes`."""

    since: Text = Field("", description="The `cursor` of the last answer, a time or an age")
    seed: Text = ""
    tag: Text = ""


class Failures(Paged):
    """A page of failures."""

    error: Text = ""
    whole: Text = Field("", description="Look for all pages that link to them")
    retried: Text = Field("", description="Keys whose outcome is wanted")


class Seeds(Paged):
    """A page of seeds."""

    match: Text = Field("", description="A part of the URL")


class Steered(Parameters):
    """Without `id`, it is the whole crawl. So a name that is misspelled must be refused."""

    model_config = ConfigDict(extra="forbid")
    id: Text = Field("", description="Of a seed")


class Resumed(Steered):
    """A seed, a host or the whole crawl."""

    host: Text = ""


class Retried(Parameters):
    """Without any of these, all failures."""

    model_config = ConfigDict(extra="forbid")
    key: Text | None = Field(None, description="Of one failure")
    error: Text | None = Field(None, description="All failures with this error")
    pattern: Text = Field("", description="A parked pattern")


class SeedForm(Parameters):
    """The page's form for a seed."""

    url: Text = ""
    edited: Text | None = Field(None, description="The id of the seed that the form has shown")
    scope: Text | None = None
    depth: Text | int | None = None
    max_pages: Text | int | None = None
    delay: Text | float | None = None


def for_readers(view: ReaderView, tokens: Tokens) -> APIRouter:
    router = APIRouter(responses=ERRORS)

    @router.get("/api/v1/status")
    def status() -> Json:
        """What `crawler status --json` prints."""
        return Json(view.status({}))

    @router.get("/api/v1/search")
    def search(query: Annotated[Search, Query()]) -> Json:
        """A loose search. `hits` has up to 30 of `total`."""
        return Json(view.search(query.given()))

    @router.get("/api/v1/records")
    def record(query: Annotated[OneRecord, Query()]) -> Json:
        """One whole record."""
        return Json(view.record(query.given()))

    @router.get("/api/v1/tree")
    def tree(query: Annotated[Directory, Query()]) -> Json:
        """The entries of a directory."""
        return Json(view.tree(query.given()))

    @router.get("/api/v1/record-view", tags=["For the page"])
    def record_view(query: Annotated[RecordView, Query()]) -> Json:
        """A part of a record, with its matches and a ticket for its bytes."""
        return Json(view.record_view(query.given()) | {"ticket": tokens.ticket(query.given())})

    @router.get("/api/v1/latest-changes", tags=["For the page"])
    def latest_changes(before: str = "") -> Json:
        """Abridged changes, the newest first."""
        return Json(view.latest_changes({"before": before}))

    @router.get("/download", response_class=StreamingResponse)
    def download(query: Annotated[OneRecord, Query()]) -> Response:
        """A record's bytes."""
        found, chunks = view.download(query.given())
        first = next(chunks, b"")  # If the bytes are missing, that is known before the headers go.
        name = quote(found.get("name") or "page.html", safe="")
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
            "Content-Length": str(found["size"]),
            "Content-Security-Policy": "sandbox",
        }
        return StreamingResponse(chain([first], chunks), 200, headers, "application/octet-stream")

    return router


def for_operators(view: LiveView) -> APIRouter:
    router = APIRouter(responses=ERRORS)

    @router.get("/metrics", response_class=PlainTextResponse)
    def prometheus() -> Response:
        """Metrics in Prometheus's format."""
        return Response(metrics(view.status({})), media_type="text/plain; version=0.0.4")

    @router.get("/api/v1/changes")
    def changes(query: Annotated[Changes, Query()]) -> Json:
        """Up to 200 `changes`, the oldest first. Go on from `cursor`, at once if it `has_more`."""
        return Json(view.changes(query.given()))

    @router.get("/api/v1/failures")
    def failures(query: Annotated[Failures, Query()]) -> Json:
        """Failures, with the pages that link to them."""
        return Json(view.failures(query.given()))

    @router.get("/api/v1/seeds")
    def seeds(query: Annotated[Seeds, Query()]) -> Json:
        """Seeds, with their options, counts and state."""
        return Json(view.seeds(query.given()))

    @router.post("/api/v1/seeds")
    def add_seed(seed: Annotated[dict[str, Any], Body()]) -> Json:
        """Adds a seed: `url`, and any options. With `recrawl`, it starts a pass."""
        return Json(view.add_seed(seed))

    @router.post("/api/v1/seed-form", tags=["For the page"])
    def seed_form(form: SeedForm) -> Json:
        """Adds or edits a seed."""
        return Json(view.seed_form(form.given()))

    @router.post("/api/v1/pause")
    def pause(which: Steered) -> Json:
        """Pauses a seed or the whole crawl."""
        return Json(view.pause(which.given()))

    @router.post("/api/v1/resume")
    def resume(which: Resumed) -> Json:
        """Lifts a pause, or a seed's drop."""
        return Json(view.resume(which.given()))

    @router.post("/api/v1/drop")
    def drop(which: Steered) -> Json:
        """Sets a seed aside."""
        return Json(view.drop(which.given()))

    @router.post("/api/v1/retry")
    def retry(which: Retried) -> Json:
        """Queues failures or parked links again."""
        return Json(view.retry(which.given()))

    return router
