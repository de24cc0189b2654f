"""Our own API, its tokens, MCP over HTTP, the SQL views, and watched values."""

import asyncio
import json
from contextlib import closing
from datetime import UTC, datetime

from crawler.config import Config
from crawler.extract.json_fields import pick_json
from crawler.extract.page.fields import pick_fields
from crawler.store.records import Store
from tests.passes.conftest import Pages
from tests.service.conftest import Service
from tests.support.site import Reply, page, prose


def test_a_program_keeps_a_copy_and_an_assistant_searches(crawl, service, serve):
    from mcp import Client

    site = serve(pages := Pages(2))
    service.ask("/api/v1/seeds", {"url": site.url})
    crawl.events(1)
    first = service.ask("/api/v1/changes")
    assert (len(first["changes"]), first["has_more"]) == (3, False)
    del pages["/2"]
    service.ask("/api/v1/seeds", {"url": site.url, "recrawl": True})
    crawl.events(2)
    [gone] = service.ask(f"/api/v1/changes?since={first['cursor']}")["changes"]
    assert (gone["url"], gone["out_of_sight"]) == (f"{site.url}/2", True)
    assert service.ask(f"/api/v1/records?url={site.url}/1")["content"] == prose("/1")
    assert "ids is not supported" in service.ask("/api/v1/pause", {"ids": "x"}, 400)["error"]
    assert "/api/v1/search" in service.ask("/openapi.json")["paths"]

    async def search():
        async with Client(f"{service.url}/mcp") as client:
            return await client.call_tool("search", {"query": prose("/1", 3)})

    assert json.loads(asyncio.run(search()).content[0].text)["hits"][0]["url"] == f"{site.url}/1"


def test_the_token_of_programs_opens_only_their_routes(crawl):
    crawl.settings |= {"API_TOKEN": "for-programs-only", "UI_TOKEN": "for-the-operator"}
    service = Service(crawl, "ui")
    statuses = {"for-programs-only": 401, "for-the-operator": 200}
    for token, status in statuses.items():
        service.ask("/v2/search", {"query": "a"}, Authorization=f"Bearer {token}")
        service.ask("/api/v1/seeds", status=status, Authorization=f"Bearer {token}")
    for path in ("/v2/search", "/mcp"):
        service.ask(path, {"query": "a"}, 401)
    del crawl.settings["UI_TOKEN"]
    Service(crawl, "ui").ask("/api/v1/seeds", status=403)


def shop(prices, banner):
    def answer(hit):
        if hit.path == "/stock.json":
            stock = json.dumps({"offers": {"price": prices["stock"]}, "at": banner[0]})
            return Reply(stock, headers={"Content-Type": "application/json"})
        if (name := hit.path[1:]) not in prices:
            return page("/desk", "/lamp", "/stock.json", text=banner[0]) if not name else None
        graph = [{"@type": "WebSite"}, {"@type": "Product", "offers": {"price": prices[name]}}]
        data = f"<script type=application/ld+json>{json.dumps({'@graph': graph})}</script>"
        return page(text=f"{prose(name)} {banner[0]}", head=data)

    return answer


def test_only_a_watched_value_is_a_change_and_the_message_has_it(any_crawl, serve):
    crawl, prices, banner = any_crawl, {"desk": 70, "lamp": 9.5, "stock": 3}, ["Winter sale"]
    site, chat = serve(shop(prices, banner)), serve(lambda hit: "ok", "127.0.0.2")
    options = "--fields", "price=json:offers.price", "--watch"
    assert "none of the fields" in crawl.command("run", site.url, *options, "cost", status=1)
    records = crawl.run(site.url, *options, "price")
    assert [records[path]["fields"]["price"] for path in ("/lamp", "/stock.json")] == [9.5, 3]

    crawl.settings["NOTIFY_URLS"] = chat.url.replace("http", "json")
    banner[0] = "Spring sale"
    prices |= {"desk": 65, "lamp": "9.50", "stock": 4}
    assert "2 changed" in crawl.command("recrawl")
    assert "Spring" in crawl.by_path()["/lamp"]["content"]
    message = json.loads(chat.hits[-1].body)["message"]
    assert f"changed: {site.url}/desk\nprice: 70 → 65" in message
    assert "price: 3 → 4" in message

    with closing(Store(Config.load(crawl.settings))) as store:
        price = (
            "json_extract(fields, '$.price')" if store.db.dialect == "sqlite" else "fields['price']"
        )
        [row] = store.db.query(
            f"SELECT *, {price} AS price FROM crawl_records WHERE url LIKE '%desk'"
        )
        changes = store.db.query("SELECT * FROM crawl_changes WHERE change = 'changed'")
    assert (row["price"], row["seed"], len(changes)) == (65, f"{site.url}/", 2)
    moment = datetime.fromisoformat(str(row["changed_at"]))
    assert (
        abs((moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()) < 600
    )


def test_json_selectors_go_through_lists_and_give_only_json():
    items = [{"offers": [{"price": "NaN"}, {"price": 25}]}]
    selectors = {"a": "json:offers.price", "b[]": "json:offers.price", "c": "json:to_number('NaN')"}
    assert pick_json(items, selectors) == {"a": "NaN", "b": ["NaN", 25], "c": None}


def test_a_selector_finds_the_thing_that_a_page_presents():
    data = '{"@type": "ItemPage", "mainEntity": {"offers": [{"price": NaN}, {"price": 7}]}}'
    markup = f"<script type=application/ld+json>{data}</script>"
    assert pick_fields(markup, {"price": "json:offers.price"}) == {"price": 7}
