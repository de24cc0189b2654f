import calendar
import datetime
import random
import secrets

import pytest

from tests.support.site import page, prose

FACETS = {
    name: [f"{name}{c}" for c in "abcde"] for name in ("colour", "size", "brand", "cloth", "fit")
}


def months(hit):
    number = int(hit.query.get("m", 24_000))
    year, month = divmod(number, 12)
    days = (f"/day/{year}/{month + 1}/{day}" for day in range(1, 29))
    if hit.path.startswith("/day"):
        return page("/trap", text=f"There are no events on {hit.path[5:]}.")
    text = f"<pre>{calendar.month(year, month + 1)}</pre>"
    return page(f"/trap?m={number - 1}", f"/trap?m={number + 1}", *days, text=text)


def days(hit):
    day = datetime.date.fromisoformat(hit.query.get("d", "2030-01-01"))
    text = f"Nothing at all has been planned for {day:%A, %B %d %Y}, so please come back later."
    return page(f"/trap?d={day + datetime.timedelta(1)}", text=text, title=f"{day:%B %Y}")


def growing_paths(hit):
    return page(f"{hit.path}/left", f"{hit.path}/right", text=f"You are here: {hit.path}")


def session_ids(hit):
    token = secrets.token_hex(8)
    return page(
        *(f"/trap/{name}?visitor={token}" for name in "abc"), text=f"{prose(hit.path)} {token}"
    )


def empty_pages(hit):
    number = int(hit.query.get("page", 1))
    text = prose(number) if number < 5 else f"No results on page {number}."
    return page(*(f"/trap?page={number + step}" for step in range(1, 6)), text=text)


def filters(hit):
    chosen = "&".join(f"{name}={value}" for name, value in hit.query.items())
    links = [f"/trap?{chosen}&{n}={v}" for n in FACETS if n not in hit.query for v in FACETS[n]]
    products = random.Random(chosen).sample(range(100), 10)
    text = "".join(f"<p>{prose(product, 12)} costs {100 + product * 7}</p>" for product in products)
    return page(*links, text=f"Showing {' '.join(hit.query.values())}{text}")


@pytest.mark.parametrize("trap", [months, days, growing_paths, session_ids, empty_pages, filters])
def test_a_crawl_ends_by_itself_on_a_trap(crawl, serve, trap):
    real = {f"/about/{n}": page(text=prose(n)) for n in range(5)}
    real |= {"/": page("/trap", *real), "/robots.txt": b""}
    site = serve(lambda hit: real[hit.path] if hit.path in real else trap(hit))
    records = crawl.run(site.url, "--workers", 2, "--max-pages", 1000)
    print(f"{trap.__name__}: {len(site.fetched) - 6} fetches")
    assert len(site.fetched) <= 300
    assert all(f"/about/{n}" in records for n in range(5))
    assert crawl.status()["traps"]


def test_parked_links_are_explained_and_retry_releases_them(crawl, serve):
    site = serve(lambda hit: empty_pages(hit) if hit.path == "/trap" else None)
    before = crawl.run(f"{site.url}/trap")
    [trap] = crawl.status()["traps"]
    assert trap["pattern"].endswith("/trap?*")
    next_page = next(f"/trap?page={n}" for n in range(2, 999) if f"/trap?page={n}" not in before)
    assert "parked" in crawl.command("explain", site.url + next_page)
    assert f"{trap['links']} parked link" in crawl.command("retry")
    assert next_page in crawl.run()


@pytest.mark.parametrize(
    ("items", "describe"),
    [(5000, lambda n: f"Item {n}<p>{prose(n, 8)}"), (3000, lambda n: f"Item {n}")],
    ids=["described", "numbered only"],
)
def test_every_item_of_a_catalogue_is_fetched(crawl, serve, items, describe):
    def shop(hit):
        if hit.path == "/item":
            return page(
                "/list?page=0", text=f"{prose('delivery terms')}<p>{describe(hit.query['id'])}"
            )
        first = int(hit.query.get("page", 0)) * 50
        ids = range(first, first + 50)
        more = [f"/list?page={first // 50 + 1}"] * (first + 50 < items)
        return page(*(f"/item?id={n}" for n in ids), *more, text="<p>".join(map(describe, ids)))

    records = crawl.run(f"{serve({'/item': shop, '/list': shop}).url}/list?page=0", "--workers", 2)
    assert sum(path.startswith("/item") for path in records) == items


def test_a_long_list_of_headlines_is_not_a_trap(crawl, serve):
    def headlines(hit):
        number = int(hit.query["page"])
        links = [(f"/show?id={number}-{n}", prose((number, n), 4)) for n in range(3)]
        return page(*links, *[f"/list?page={number + 1}"] * (number < 100), text="News")

    site = serve({"/list": headlines, "/show": lambda hit: page(text=f"Item {hit.query['id']}")})
    assert len(crawl.run(f"{site.url}/list?page=1")) == 400


def test_a_long_chain_of_real_pages_is_followed_to_its_end(crawl, serve):
    words = prose("a small vocabulary", 40).split()

    def chapter(hit):
        number = int(hit.query["page"])
        text = " ".join(random.Random(number).choices(words, k=80))
        return page(*[f"/story?page={number + 1}"] * (number < 500), text=text)

    assert len(crawl.run(f"{serve({'/story': chapter}).url}/story?page=1")) == 500
