from contextlib import closing
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.config import Config
from crawler.store.filters import Filter
from crawler.store.records import Store
from crawler.store.search import catchup
from crawler.store.search.hits import search
from tests.store.conftest import record
from tests.support.processes import wait_for
from tests.support.site import prose, tree_of_pages


@pytest.fixture
def find(store):
    store.write(
        [
            record("/zh", "长江是亚洲最长的河流。我们使用Redis集群。", title="地理"),
            record("/zh2", "江长流河", title="乱序"),
            record("/ru", "Мы плыли по широким рекам мимо зелёных ёлок."),
            record("/en", "The crawlers were running over the brown river."),
            record("/title", "Nothing more.", title="River"),
            record("/late", f"{prose(0, 30_000)} the river brown and ＷＩＤＥ"),
            record("ftp://b.test/r.pdf", "A river report", "file", name="годовой отчёт.pdf"),
        ]
    )

    def find(query, **filters):
        list(catchup.catch_up(store, catchup.SEARCHABLE))
        return [hit["url"].rpartition("/")[2] for hit in search(store, query, Filter(**filters))]

    return find


def test_words_are_found_in_three_languages(find):
    expected = {
        "亚": ["zh"],
        "长江": ["zh"],
        "最长的河流": ["zh"],
        "redis集群": ["zh"],
        "широкая река": ["ru"],
        "елка": ["ru"],
        "отчёты": ["r.pdf"],
        "crawler runs": ["en"],
        '"brown river"': ["en"],
        "«river brown»": ["late"],
        "wide": ["late"],
        "river missing": [],
    }
    assert {query: find(query) for query in expected} == expected


def test_titles_rank_first_and_filters_narrow(find):
    assert find("river")[0] == "title"
    for only in (
        {"host": "b.test"},
        {"kinds": ["file"]},
        {"type": "PDF"},
        {"under": "ftp://b.test"},
    ):
        assert find("river", **only) == ["r.pdf"]


def test_the_index_follows_changes(find, store):
    assert find("crawlers") == ["en"]
    store.write(
        [record("/en", "Spiders now", time=2), record("/ru", kind="failure", status=404, time=2)]
    )
    assert catchup.backlog(store, catchup.SEARCHABLE) == 2
    assert (find("crawlers"), find("spider"), find("река")) == ([], ["en"], [])


@pytest.mark.parametrize(
    ("query", "marked"), [("река", "рекам"), ("亚洲", "亚洲"), ('"river brown"', "river brown")]
)
def test_snippets_mark_the_match(find, store, query, marked):
    find(query)
    [hit] = search(store, query)
    assert [hit["snippet"][start:end] for start, end in hit["highlights"]] == [marked]


def test_no_query_is_a_syntax_error(find):
    parts = st.sampled_from([*"\"'*():&|!-^%\\\0\ud800 ", "AND", "NEAR", "title:", "river", "河"])

    @given(st.text() | st.lists(parts).map("".join))
    def any_query(query):
        assert len(find(query, host=query, type=query)) + len(find(query)) <= 14

    any_query()


def test_catching_up_reads_no_more_for_a_long_backlog_than_for_a_short_one(tmp_path):
    def steps_of_first_batch(records):
        with closing(Store(Config.load({"CRAWL_DIR": tmp_path / str(records)})).open()) as store:
            store.write(record(f"/{n}") for n in range(records))
            steps = []
            store.db._connection.set_progress_handler(lambda: steps.append(1), 100)
            next(catchup.catch_up(store, catchup.MARKED))
            return len(steps)

    assert steps_of_first_batch(20_000) < 1.2 * steps_of_first_batch(2000)


def test_a_search_does_not_wait_for_duplicates_to_be_marked(store):
    store.write(record(f"/{n}", prose(0)) for n in range(3))
    list(catchup.catch_up(store, catchup.SEARCHABLE))
    assert search(store, prose(0, 2))
    assert catchup.backlog(store, catchup.MARKED) == 3
    list(catchup.catch_up(store, catchup.MARKED))
    assert sum(bool(each["duplicate_of"]) for each in store.records()) == 2
    assert catchup.backlog(store, catchup.SEARCHABLE) == 0


def test_run_indexes_while_it_waits_for_a_slow_site(crawl, serve):
    crawl.start("run", f"{serve(tree_of_pages(1000)).url}/0", "--delay", 0.5)
    crawl.wait_until_done(1)
    with closing(Store(Config.load(crawl.settings))) as store:
        wait_for(lambda: store.db.query("SELECT 1 FROM records WHERE stage = 2"))
        assert search(store, prose(0, 2))


def names(store, query, **options):
    list(catchup.catch_up(store, catchup.SEARCHABLE))
    hits = search(store, query, **options)
    return [hit["url"].rpartition("/")[2] for hit in hits], hits.total


def test_chinese_words_may_stand_apart_but_rank_below_the_whole_run(store):
    texts = {"apart": "预警：长江出现洪水。", "whole": "今天发布长江洪水预警和其他许多通知。"}
    texts |= {"part": "长江洪水", "radical": "\u2ed3江的洪\u2f54引起预警"}
    store.write(record(f"/{name}", text) for name, text in texts.items())
    found, total = names(store, "长江洪水预警")
    assert (found[0], set(found), total) == ("whole", {"whole", "apart", "radical"}, 3)
    assert names(store, '"长江洪水预警"') == (["whole"], 1)


@pytest.mark.parametrize(("query", "other"), [("C++", "C"), ("__init__", "init"), (".NET", "net")])
def test_a_word_with_signs_finds_itself_first(store, query, other):
    store.write([record("/other", f"{other} {other}", title=other)])
    store.write([record("/own", f"{prose(1)} {other} {prose(2)} {query} {prose(3)}")])
    assert names(store, query) == (["own", "other"], 2)
    hit = search(store, query)[0]
    assert query in [hit["snippet"][start:end] for start, end in hit["highlights"]]


@pytest.mark.parametrize("is_marked", [False, True])
def test_duplicates_are_one_hit_and_pages_of_hits_do_not_overlap(store, is_marked):
    store.write(record(f"/{n}", f"river {prose(n // 2)}") for n in range(90))
    if is_marked:
        list(catchup.catch_up(store, catchup.MARKED))
        assert names(store, "river")[1] == 45
    pages = [names(store, "river", offset=offset) for offset in range(0, 60, 10)]
    assert sorted(int(name) // 2 for found, _ in pages for name in found) == list(range(45))
    assert pages[-1] == ([], 45)


def test_a_hit_has_a_url_that_a_person_can_read(store):
    store.write(
        [record("http://xn--e1afmkfd.test/%D1%80%D0%B5%D0%BA%D0%B0%20%E2%80%AE%2F", "river")]
    )
    names(store, "river")
    assert search(store, "river")[0]["readable_url"] == "http://пример.test/река%20%E2%80%AE%2F"


@pytest.fixture
def ask(store):
    share = "smb://nas/docs"
    leave = f"Annual leave policy. {prose('leave', 200)} Staff have %d days."
    store.write(
        [
            record(
                f"{share}/HR/2026.txt",
                leave % 25,
                "file",
                name="2026.txt",
                modified="2026-01-05T00:00:00Z",
            ),
            record(
                f"{share}/HR/2027.txt",
                leave % 28,
                "file",
                name="2027.txt",
                modified="2027-01-05T00:00:00Z",
            ),
            record(
                f"{share}/HR-old/copy.txt",
                leave % 25,
                "file",
                name="copy.txt",
                modified="2026-02-01T00:00:00Z",
            ),
            record(f"{share}/Finance/q3.txt", "The budget is met.", "file", name="q3.txt"),
            record(
                f"{share}/TravelExpenseForm.docx",
                "Reimbursement of trips.",
                "file",
                name="TravelExpenseForm.docx",
            ),
            record("/net", "Guests use the Wi-Fi in the hall.", title="Network"),
            record("/ru", "Заявление на отпуск подаётся за две недели.", title="Отпуск"),
            record("/zh", "员工每年有十五天带薪年假。", title="假期"),
            *(record(f"/other{n}", f"The {prose(n)} is in the hall.") for n in range(20)),
        ]
    )
    list(catchup.catch_up(store, catchup.SEARCHABLE))
    return lambda query, **options: search(store, query, **{"loose": True} | options)


def ends(hits):
    return [hit["url"].rpartition("/")[2] for hit in hits]


@pytest.mark.parametrize(
    ("query", "first", "note"),
    [
        ("anual leave 28", "2027.txt", "read as annual"),
        ("заявлние отпуск", "ru", "read as заявлен"),
        ("Finance budget", "q3.txt", ""),
        ("travel expense", "TravelExpenseForm.docx", ""),
        ("travel expence", "TravelExpenseForm.docx", "read as expense"),
        ("Finanse", "q3.txt", "read as finance"),
        ("wifi", "net", ""),
        ("Which network can our guests use?", "net", "partial"),
        ("Когда подаётся заявление на отпуск?", "ru", "partial"),
        ("员工每年可以休几天年假？", "zh", "partial"),
    ],
)
def test_a_loose_search_finds_what_a_strict_one_does_not(ask, query, first, note):
    hits = ask(query)
    assert (ends(hits)[0], note in hits.note, bool(hits.note)) == (first, True, bool(note))
    assert ask(query, loose=False) == []


def test_a_prefix_finds_words_that_start_with_it(ask):
    for typed in ("reim*", "reimburs*", "reimbursem*", "(reimburs*)?"):
        [hit] = ask(typed, loose=False)
        assert [hit["snippet"][a:b] for a, b in hit["highlights"]] == ["Reimbursement"]


def test_only_equal_texts_are_one_hit_and_it_names_its_copies(ask):
    hits = {hit["title"]: hit for hit in ask("annual leave")}
    assert {name: hit["copies"] for name, hit in hits.items()} == {
        "copy.txt": ["smb://nas/docs/HR/2026.txt"],
        "2027.txt": [],
    }
    assert (hits["copy.txt"]["date"], hits["copy.txt"]["copy_dates"]) == (
        "2026-02-01",
        ["2026-01-05"],
    )
    assert ends(ask("annual leave 2026")) == ["2026.txt"]
    assert (hits["2027.txt"]["windows_path"], hits["2027.txt"]["date"]) == (
        r"\\nas\docs\HR\2027.txt",
        "2027-01-05",
    )
    assert ends(ask("annual leave", since=1_798_000_000)) == ["2027.txt"]
    assert ends(ask("leave", only=Filter(under="smb://nas/docs/hr-OLD/"))) == ["copy.txt"]
    assert ask("network")[0]["title_highlights"] == [(0, 7)]


def test_the_snippet_and_the_page_are_where_most_words_stand_together(store):
    pages = [
        f"A flood. {prose(1)}\n",
        f"{prose(2)} A warning. {prose(3)}\n",
        f"{prose(4)} The flood warning ended.\n",
    ]
    starts = [0, len(pages[0]), len(pages[0] + pages[1])]
    store.write([record("/a.pdf", "".join(pages), "file", name="a.pdf", page_starts=starts)])
    names(store, "flood")
    [hit] = search(store, "warning flood")
    assert (hit["page"], "flood warning ended" in hit["snippet"]) == (3, True)


def test_more_matches_than_are_ranked_keep_their_total_and_can_all_be_paged(store, monkeypatch):
    for module in ("sqlite", "postgres", "ranking"):
        monkeypatch.setattr(f"crawler.store.search.{module}.RANKED_MATCHES", 25)
    store.write(record(f"/{n}", f"river {n}") for n in range(52))
    pages = [names(store, "river", offset=offset) for offset in range(0, 70, 10)]
    assert {total for _, total in pages} == {52}
    assert len({name for found, _ in pages for name in found}) == 52


def test_quotes_do_not_keep_a_question_from_its_answer(store):
    mention = "See the answer to: how is testing frozen?"
    answer = "Testing is frozen by the release team. Frozen testing takes only fixes."
    store.write([record("/mention", mention), record("/answer", answer)])
    list(catchup.catch_up(store, catchup.SEARCHABLE))
    assert "answer" in ends(search(store, 'How is "testing" frozen?', loose=True))


@pytest.mark.parametrize(
    ("query", "written"),
    [
        ("xray", "X-Ray"),
        ("wifi", "Wi\u2011Fi"),
        ("e-mail", "email"),
        ("alpha omega", "alpha omega"),
    ],
)
def test_a_match_is_marked_far_into_a_text_and_in_another_spelling(store, query, written):
    filler = "".join(f"2026-01-01 {word} {'pad ' * 50}" for word in ("alpha", "omega") * 600)
    text = f"{filler}The {written} room."
    store.write([record("/a.pdf", text, "file", name="a.pdf", page_starts=[0, len(filler)])])
    list(catchup.catch_up(store, catchup.SEARCHABLE))
    [hit] = search(store, query, loose=True)
    marked = " ".join(hit["snippet"][a:b] for a, b in hit["highlights"])
    assert (hit["page"], marked) == (2, written)


def test_the_parts_of_a_name_are_marked_and_an_empty_folder_is_named(ask):
    assert ask("expense")[0]["title_highlights"] == [(6, 13)]
    assert "Nothing is stored under" in ask("leave", only=Filter(under="smb://nas/doc/")).note


def test_a_windows_folder_may_be_typed_in_any_case(store):
    folder, typed = (f"smb://nas/docs/{quote(name)}/" for name in ("Кадры", "кадры"))
    store.write([record(folder, None, "directory"), record(f"{folder}a.txt", "отпуск", "file")])
    list(catchup.catch_up(store, catchup.SEARCHABLE))
    assert ends(search(store, "отпуск", Filter(under=typed))) == ["a.txt"]
