"""Our own HTTP API. The page uses no other. The docstrings go into /openapi.json."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from crawler.store.database import storable
from crawler.store.sight import WHOLE, Sight
from crawler.ui.guards import Json, Tokens
from crawler.ui.live import LiveView
from crawler.ui.metrics import metrics
from crawler.ui.reader import ReaderView
from crawler.ui.readers import Readers

T = TypeVar("T")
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
    type: Text = Field("", description="Extensions or media types")
    under: Text = Field("", description="A URL, a share's path or a part of a path")
    since: Text = Field("", description="Such as 2026-03-05 or 30d")


class OneRecord(Parameters):
    """Either names a record."""

    url: Text = ""
    key: Text = Field("", description="As a hit has it")


class RecordView(OneRecord):
    """A record, opened at a match."""

    q: Text = ""
    at: Text = Field("", description="A place in its text")
    start: Text = Field("", description="Of the part to show, which otherwise lies around `at`")
    end: Text = ""
    all_links: Text = ""


class LatestChanges(Parameters):
    """A page of changes."""

    before: Text = Field("", description="The `older` of the last answer")
    since: Text = Field("", description="A time")
    until: Text = ""
    under: Text = Field("", description="A host, a URL or a part of a path")
    whole: Text = Field("", description="The `cursor` of one change, to get all its lines")


class Directory(Paged):
    """Without a URL, the tops of all trees."""

    url: Text = ""
    match: Text = Field("", description="A part of the name")


class Changes(Parameters):
    """As the flags of `crawler changes`."""

    since: Text = Field("", description="The `cursor` of the last answer, a time or an age")
    seed: Text = ""
    tag: Text = ""


class Failures(Paged):
    """A page of failures."""

    error: Text = ""
    match: Text = Field("", description="A part of the URL or of the error")
    whole: Text = Field("", description="Look for all pages that link to them")
    retried: Text = Field("", description="Keys whose outcome is wanted")


class Seeds(Paged):
    """A page of seeds."""

    match: Text = Field("", description="A part of the URL, the state or the tag")


class Steered(Parameters):
    """Without `id`, it is the whole crawl. So a name that is misspelled must be refused."""

    model_config = ConfigDict(extra="forbid")
    id: Text = Field("", description="Of a seed")


class OneSeed(Parameters):
    """Names a seed."""

    model_config = ConfigDict(extra="forbid")
    id: Text


class Forgotten(OneSeed):
    """Names a seed to delete."""

    dry_run: bool = Field(False, description="Only count its `records` and `files`")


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
    every: Text | None = None
    readers: Text | None = None
    was: dict[str, Any] = Field({}, description="The options that the form has shown")


def for_readers(view: ReaderView, readers: Readers, tokens: Tokens) -> APIRouter:
    router = APIRouter(responses=ERRORS)
    readers.add_routes(router)

    async def seen(request: Request, ask: Callable[[Any, Sight], T], query: Parameters) -> T:
        """Asks the view for what the request's reader may see. The operator's page has all."""
        if view.is_read_only:
            return await readers.show(request, partial(ask, query.given()))
        return await run_in_threadpool(ask, query.given(), WHOLE)

    @router.get("/api/v1/status")
    def status(request: Request) -> Json:
        """What `crawler status --json` prints, and the `servers` that take a sign-in."""
        return Json(view.status({}) | readers.about(request))

    @router.get("/api/v1/search")
    async def search(query: Annotated[Search, Query()], request: Request) -> Json:
        """A loose search. `hits` has up to 30 of `total`, or of more if it `has_uncounted`."""
        return Json(await seen(request, view.search, query))

    @router.get("/api/v1/records")
    async def record(query: Annotated[OneRecord, Query()], request: Request) -> Json:
        """One whole record."""
        return await seen(request, lambda *asked: Json(view.record(*asked)), query)

    @router.get("/api/v1/tree")
    async def tree(query: Annotated[Directory, Query()], request: Request) -> Json:
        """The entries of a directory."""
        return Json(await seen(request, view.tree, query))

    @router.get("/api/v1/record-view", tags=["For the page"])
    async def record_view(query: Annotated[RecordView, Query()], request: Request) -> Json:
        """A part of a record, with its matches and a ticket for its bytes."""
        ticket = {"ticket": tokens.ticket(query.given())}
        return await seen(request, lambda *asked: Json(view.record_view(*asked) | ticket), query)

    @router.get("/api/v1/latest-changes", tags=["For the page"])
    async def latest_changes(query: Annotated[LatestChanges, Query()], request: Request) -> Json:
        """Abridged changes, the newest first."""
        return Json(await seen(request, view.latest_changes, query))

    @router.get("/download", response_class=StreamingResponse)
    async def download(query: Annotated[OneRecord, Query()], request: Request) -> Response:
        """A record's bytes."""
        return await seen(request, attachment, query)

    def attachment(query: dict[str, str], sight: Sight) -> Response:
        found, chunks = view.download(query, sight)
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

    @router.post("/api/v1/recrawl")
    def recrawl(which: OneSeed) -> Json:
        """Starts a pass of a seed."""
        return Json(view.recrawl(which.given()))

    @router.post("/api/v1/forget")
    def forget(which: Forgotten) -> Json:
        """Deletes a seed, with its records and their bytes."""
        return Json(view.forget(which.given()))

    @router.post("/api/v1/retry")
    def retry(which: Retried) -> Json:
        """Queues failures or parked links again."""
        return Json(view.retry(which.given()))

    return router
