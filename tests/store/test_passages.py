"""Search ranks passages, so a long text is found as a short one is."""

import random

import pytest

from crawler.store.search import catchup
from crawler.store.search.hits import search
from tests.store.conftest import record
from tests.support.site import prose


@pytest.fixture
def ask(store):
    def ask(query, loose=True):
        list(catchup.catch_up(store, catchup.SEARCHABLE))
        return search(store, query, loose=loose)

    return ask


def names(hits):
    return [hit["url"].removeprefix("http://a.test/") for hit in hits]


def book(path, pages, said):
    """Each page has a heading. `said` has a sentence for some pages, by their numbers."""
    content, starts, outline = "", [], []
    for number in range(1, pages + 1):
        starts.append(len(content))
        outline.append([len(content), 1, f"Part {number}"])
        content += f"Part {number}\n{prose([path, number], 330)} {said.get(number, '')}\n"
    return record(path, content, "file", name=path[1:], page_starts=starts, outline=outline)


def test_a_word_late_in_a_book_is_found_with_its_page_and_heading(store, ask):
    manual = book("/manual.pdf", 500, {450: "outguess hides data.", 3: "zebra", 499: "giraffe"})
    assert len(manual["content"]) > 1_000_000
    short = [record(f"/{n}", f"What is it? This is what it is. {prose(n)}") for n in range(60)]
    store.write([manual, *short])
    first = ask("what is outguess?")[0]
    assert (first["page"], first["headings"], first["anchor"]) == (450, ["Part 450"], "page=450")
    [apart] = ask("zebra giraffe", loose=False)
    assert {passage["page"] for passage in apart["passages"]} == {3, 499}


def test_a_rare_word_wins_over_headings_that_ask_the_same_way(store, ask):
    texts = [f"What is {prose(n, 1)}?\nIt is what {prose(n, 30)}" for n in range(4)]
    asking = [
        record(f"/faq{n}", text, outline=[[0, 1, text.partition("\n")[0]]])
        for n, text in enumerate(texts)
    ]
    store.write([book("/manual.pdf", 100, {90: "outguess"}), *asking])
    assert names(ask("what is outguess?"))[0] == "manual.pdf"


def test_the_end_of_a_long_chinese_text_is_found(store, ask):
    dice = random.Random(0)
    filler = "".join(chr(0x4E00 + dice.randrange(6000)) for _ in range(208_000))
    store.write([record("/long", f"{filler}麒麟饕餮")])
    assert names(ask("麒麟饕餮", loose=False)) == ["long"]


def test_typos_and_other_spellings(store, ask):
    texts = {
        "/car": "Mileage is paid at 40 cents.",
        "/form": "Put the date on the form.",
        "/leave": "Ежегодный отпуск длится 28 дней.",
        "/tw": "如何開通帳戶",
        "/cn": "网络设置",
    }
    store.write(record(path, text) for path, text in texts.items())
    hits = ask("what is the milage rate?")
    assert (names(hits)[0], hits.read_as) == ("car", {"milage": "mileage"})
    assert [names(ask(query)) for query in ("отпск", "开通", "設置")] == [["leave"], ["tw"], ["cn"]]
    assert ask("开通")[0]["highlights"] == [(2, 4)]


def test_the_newest_copy_stands_for_all(store, ask):
    store.write(
        record(f"/{year}/policy.txt", "Leave policy", "file", modified=f"{year}-01-05T00:00:00Z")
        for year in (2025, 2026)
    )
    [hit] = ask("leave")
    assert (names([hit]), hit["date"]) == (["2026/policy.txt"], "2026-01-05")
    assert hit["copy_dates"] == ["2025-01-05"]
