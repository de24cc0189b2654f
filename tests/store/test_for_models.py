"""Chunks, folders that are kept in step, and the server for assistants."""

import asyncio
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from crawler import Crawl, CrawlerError
from crawler.chunks.passages import chunks_of
from tests.support.site import page, prose, redirect

CODE = "```python\n# no heading\n\nprint(1)\n```"
ROWS = [f"| row {n} | {prose(n, 4)} |" for n in range(30)]


def test_chunks_end_at_headings_and_keep_rows_and_code_whole():
    table = "\n".join(["| Name | Text |", "| --- | --- |", *ROWS])
    blocks = "# Guide {#top}", "## Install {#install}", prose(1, 20), CODE, "## Data", table
    markdown = "\n\n".join(blocks)
    first, *rest = chunks_of({"markdown": markdown}, 400)
    assert (first.anchor, first.headings) == ("install", ["Guide", "Install"])
    assert first.text == f"# Guide\n\n## Install\n\n{prose(1, 20)}\n\n{CODE}"
    assert {(chunk.anchor, *chunk.headings) for chunk in rest} == {("top", "Guide", "Data")}
    assert [
        line for chunk in rest for line in chunk.text.split("\n") if line.startswith("| row")
    ] == ROWS
    assert all("| Name | Text |\n| ---" in chunk.text for chunk in rest if "| row" in chunk.text)
    pdf = {"content": "One.\nTwo.", "page_starts": [0, 5]}
    assert [(chunk.anchor, chunk.text) for chunk in chunks_of(pdf, 400)] == [
        ("page=1", "One."),
        ("page=2", "Two."),
    ]


@given(
    st.lists(
        st.sampled_from(
            ["word ", "长江。", "x" * 70, "\n", "\n\n", "```\n", "# Head\n", "| a |\n| - |\n"]
        )
    ),
    st.integers(50, 200),
)
def test_no_chunk_is_too_long_and_no_text_is_lost(parts, size):
    text = "".join(parts)
    for record in ({"markdown": text, "content": text}, {"content": text}):
        chunks = [chunk.text for chunk in chunks_of(record, size)]
        assert all(chunk.strip() and len(chunk) <= size for chunk in chunks)
        assert [sum(chunk.count(sign) for chunk in chunks) for sign in "xw江"] == list(
            map(text.count, "xw江")
        )


def test_most_chunks_of_a_long_text_outlast_an_edit_at_its_start():
    lines = [prose(n, 15) for n in range(300)]
    before, after = (
        {c.text for c in chunks_of({"content": "\n".join(text)}, 1000)}
        for text in (lines, [prose(-1), *lines])
    )
    assert len(before - after) <= 4 < len(before) / 8


def article(name, text):
    return f"<title>{name}</title><main><h1 id=top>{name}</h1><p>{prose(name)} {text}</p></main>"


@pytest.fixture
def pages():
    links = "<a href=/old#top>guide</a> <a href='/a (1).txt'>file</a> <code>[x](http://h/)</code>"
    return {
        "/": article("Home", f"{links} <a href=/docs/gone.html>more</a> <a href=/mine>mine</a>"),
        "/old": redirect("/docs/guide.html", 301),
        "/docs/guide.html": article("Guide", "<a href=/>home</a> Keys expire after 30 days."),
        "/docs/gone.html": article("Gone", ""),
        "/mine": article("Mine", ""),
        "/a%20(1).txt": b"A file.",
    }


@pytest.mark.parametrize("form", ["markdown", "tree", "mirror"])
def test_a_folder_is_kept_in_step_and_no_edit_is_lost(crawl, serve, pages, form):
    site, out = serve(pages), crawl.folder / "out"

    def files():
        found = (path for path in out.glob("*/**/*") if path.is_file())
        return {"/".join(path.relative_to(out).parts[1:]): path.read_text() for path in found}

    with Crawl(settings=crawl.settings, progress=(said := []).append) as library:
        library.run(site.url, markdown=True, keep_html=True)
        library.export(out, format=form, sync=True)
        (top := next(out.glob("127*")) / "notes.txt").write_text("My own.")
        if form == "markdown":
            assert (
                "[guide](docs/guide.md#top) [file](a%20%281%29.txt.md) `[x](http://h/)`"
                in files()["index.md"]
            )
            assert "[home](../index.md)" in files()["docs/guide.md"]
            top.with_name("mine.md").write_text("Edited.")
        pages |= {"/docs/gone.html": None, "/mine": None, "/a%20(1).txt": b"A newer file."}
        library.recrawl()
        library.forget("guide")
        library.export(out, format=form, sync=True)
        with pytest.raises(CrawlerError, match="leave --changed out"):
            library.export(out, format=form, sync=True, changed=True)
    own = {
        "markdown": {"index.md", "a (1).txt.md", "mine.md"},
        "tree": {"a (1).txt"},
        "mirror": {"index.html", "a (1).txt"},
    }
    assert files().keys() == own[form] | {"notes.txt"}
    assert "A newer file." in "".join(files().values())
    assert not top.with_name("docs").exists()
    assert any("mine.md" in event["message"] for event in said) == (form == "markdown")


def test_a_sync_removes_only_what_it_wrote_for_its_own_crawl(crawl, serve):
    site, other = (
        serve({"/": page("/a.txt", "/b.txt"), "/a.txt": b"a", "/b.txt": b"b"}),
        serve({"/": b"c"}),
    )
    sync = "export", "--format", "tree", "--sync", "-o", "out"
    crawl.run(site.url)
    crawl.command(*sync[:3], "-o", "out", "--match", "a.txt")
    crawl.command(*sync, "--seed", site.url)
    crawl.command(*sync[:-1], "all")
    elsewhere = "--dir", "other", "-s", "REDIS_URL="
    crawl.command("run", other.url, *elsewhere)
    assert "in step with another crawl" in crawl.command(*sync[:-1], "all", *elsewhere, status=1)
    crawl.command("forget", site.url, "--yes")
    assert "no such seed" in crawl.command(*sync, "--seed", other.url, status=1)
    crawl.command(*sync, "--seed", site.url)
    assert [path.name for path in (crawl.folder / "out").rglob("*.txt")] == ["a.txt"]


def test_a_markdown_file_is_cut_at_its_own_headings():
    text = "# Title\r\n\r\nWords.\r\n\r\n## Use\r\n\r\n```\r\na\r\n\r\nb\r\n```"
    chunks = chunks_of({"name": "README.md", "content": text}, 300)
    assert [(each.headings, each.text) for each in chunks] == [
        (["Title"], "# Title\n\nWords."),
        (["Title", "Use"], "## Use\n\n```\na\n\nb\n```"),
    ]


def test_an_assistant_searches_reads_in_parts_and_hears_of_changes(crawl, serve, pages):
    sections = (f"<h2 id=s{n}>Step {n}</h2><p>{prose(n, 300)}</p>" for n in range(20))
    pages["/mine"] = article("Long", "".join(sections) + "The zebra crossing closes at dusk.")
    site = serve(pages)
    crawl.run(site.url, "--markdown")
    chunks = crawl.export("--format", "chunks")
    pages["/docs/guide.html"] = pages["/docs/guide.html"].replace("30 days", "7 days")
    crawl.command("recrawl")
    [edited] = [each for each in crawl.export("--format", "chunks") if each not in chunks]
    assert (edited["url"], edited["headings"]) == (f"{site.url}/docs/guide.html#top", ["Guide"])

    async def converse():
        command = StdioServerParameters(
            command=sys.executable, args=["-m", "crawler", "mcp"], env=crawl.environment
        )
        async with Client(command) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return (
                    result.content[0].text
                    if result.is_error
                    else json.loads(result.content[0].text)
                )

            tools = (await client.list_tools()).tools
            assert {t.name: t.annotations.read_only_hint for t in tools} == dict.fromkeys(
                ("search", "read", "changes"), True
            )
            hit = (await call("search", query="When does the zebra crossing close?"))["hits"][0]
            part = await call("read", url=hit["url"], part=hit["part"])
            assert ("closes at dusk" in part["text"], part["parts"] > 2) == (True, True)
            assert "## Step 9\n" in (await call("read", url=f"{site.url}/mine#s9"))["text"]
            assert "id 'nowhere'" in (await call("read", url=f"{site.url}/mine#nowhere"))["note"]
            empty = await call("search", query="zebra", under=f"{site.url}/none")
            assert empty["note"] == f"Nothing is stored under {site.url}/none."
            assert "a URL or a path" in await call("search", query="zebra", under="no://docs")
            assert "7 days" in (await call("read", url=f"{site.url}/old"))["text"]
            assert "no page or file is stored" in await call("read", url=f"{site.url}/none")
            news = await call("changes")
            assert "7 days" in news["changes"][-1]["after"][0]
            assert (await call("changes", since=news["cursor"]))["changes"] == []

    asyncio.run(converse())
