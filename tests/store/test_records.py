from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from crawler.config import Config
from crawler.errors import CrawlerError
from crawler.seeds.read_options import ReadOptions
from crawler.seeds.seed import Seed
from crawler.store import forgetting, schema
from crawler.store.browse import Browser
from crawler.store.crawls import StoredCrawl
from crawler.store.pass_counts import PassCounts
from crawler.store.records import Store
from crawler.store.search import catchup
from crawler.store.seeds import StoredSeed, StoredSeeds
from crawler.store.writing import RecordMissing, write_pending
from tests.store.conftest import record
from tests.support.site import prose


def test_the_newer_fetch_wins_whatever_order_they_arrive_in(store):
    store.write([record("/", "new", time=2), record("/", "old", time=1)])
    store.write([record("/", "old", time=1)])
    store.write([record("/", kind="failure", status=404, error="late", time=1.5)])
    assert [(r["content"], r["change"]) for r in store.records()] == [("new", "new")]


def test_any_text_can_be_stored(store):
    text = "nul \0 surrogate \ud800 quote ' percent %s mark ? 😀"
    store.write([record("/", text, title=text, own=text, hrefs=["http://a.test/"])])
    list(catchup.catch_up(store, catchup.SEARCHABLE))
    [stored] = store.records()
    kept = text.replace("\0", "\ufffd").replace("\ud800", "\ufffd")
    assert stored["content"] == stored["title"] == kept
    assert stored["own"] == text.replace("\ud800", "\ufffd")


def test_history_through_change_error_and_loss(store):
    def after(item):
        with StoredCrawl(store).change() as state:
            state.recrawl_at = item.time
        store.write([item])
        [now] = store.records()
        return (
            now["content"],
            now["change"],
            now["last_error"],
            len(list(store.records(changed=True))),
        )

    assert after(record("/", "a", time=1)) == ("a", "new", None, 1)
    assert after(record("/", "a", time=2)) == ("a", "new", None, 0)
    assert after(record("/", "b", time=3)) == ("b", "changed", None, 1)
    assert after(record("/", kind="failure", status=500, error="oops", time=4)) == (
        "b",
        "changed",
        "oops",
        0,
    )
    assert after(record("/", kind="unchanged", status=304, time=5)) == ("b", "changed", None, 0)
    assert after(record("/", kind="failure", status=404, error="404", time=6)) == (
        "b",
        "gone",
        "404",
        1,
    )
    assert after(record("/", "b", time=7)) == ("b", "changed", None, 1)


def test_exact_and_near_duplicates_are_marked(store):
    text = prose(1, 300)
    texts = {
        "/a": text,
        "/copy": text,
        "/near": f"{text} printed on Monday",
        "/other": prose(2, 300),
    }
    for path, content in (
        texts | {"/short": "河", "/short-copy": "河", "/short-other": "江"}
    ).items():
        store.write([record(path, content)])

    def originals():
        list(catchup.catch_up(store, catchup.MARKED))
        return {r["url"][13:]: r["duplicate_of"][13:] for r in store.records() if r["duplicate_of"]}

    assert originals() == {"/copy": "/a", "/near": "/a", "/short-copy": "/short"}
    store.write([record("/a", prose(3), time=2)])
    assert originals() == {"/near": "/copy", "/short-copy": "/short"}


def test_crawls_share_a_store_without_touching_each_other(store, config):
    with closing(Store(config.model_copy(update={"crawl_name": "other"})).open()) as other:
        for each in (store, other):
            each.write([record("/", "same"), {"price": 3}, {"price": 3}])
        forgetting.delete_crawl(store)
        assert (store.counts(), other.counts()) == ({}, {"page": 1, "item": 1})


def test_a_migration_keeps_the_records_and_a_newer_store_is_refused(store, monkeypatch):
    store.write([record("/", "kept")])
    with monkeypatch.context() as later:
        later.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, ["CREATE TABLE more (n INTEGER)"]])
        assert [r["content"] for r in store.open().records()] == ["kept"]
        assert store.db.query("SELECT * FROM more") == []
    with pytest.raises(CrawlerError, match=r"has schema version.*upgrade crawler"):
        store.open()


def test_an_ftp_tree_is_browsed_a_directory_at_a_time(store):
    paths = "a/1", "a/deep/2", "a-b", "%E6%B2%B3/3"
    store.write([record(f"ftp://h/{path}", kind="file", name=path[-3:]) for path in paths])

    def names(url):
        return [entry["name"] for entry in Browser(store).page(url)["entries"]]

    assert (names(""), names("ftp://h/")) == (["ftp://h/"], ["a", "河", "a-b"])


def test_a_note_that_a_url_is_done_never_costs_a_record(store):
    store.write([record("/page", "kept"), record("/failed", kind="failure", error="HTTP 500")])
    paths = "/page", "/failed", "/dropped", "/later"
    store.write([record(path, kind="unstored", time=2) for path in paths])
    store.write([record("/later", "from a slower worker", time=1)])
    assert sorted(r["content"] for r in store.records()) == ["from a slower worker", "kept"]
    assert store.counts() == {"page": 2}
    assert [record["change"] for record in store.records(changed=True)] == ["new", "new"]


def test_unchanged_is_refused_if_the_record_has_been_deleted(store):
    with pytest.raises(RecordMissing):
        store.write([record("/", kind="unchanged", status=304)])
    assert list(store.stored()) == []


def test_only_a_file_that_passed_a_cap_is_read_again(store):
    def file(sha256, **error):
        made = record(f"/{sha256}", kind="file", sha256=sha256, **error)
        made["path"] = "where its bytes are"
        return made

    capped = file("aa", error="longer than PARSE_SECONDS", error_code="parse_limit")
    store.write([capped, file("bb", error="SPARSE matrix.xls: damaged", error_code="damaged")])
    assert (
        store.text_of("aa", ReadOptions().fingerprint("file")),
        store.text_of("bb", ReadOptions().fingerprint("file"))["error_code"],
    ) == (None, "damaged")


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 31, 1))
    with pytest.raises(CrawlerError, match=r"SQLite 3\.35 or later"):
        Store(Config.load({"CRAWL_DIR": tmp_path})).open()


@pytest.mark.parametrize(
    ("text", "size", "change"),
    [
        ("Why?\nThe level is 31 metres.\nAnn\t31", 1003, "new"),
        ("The level is 31 metres.\nAnn\t³¹\nObjections within 30 days.", 1003, "new"),
        ("The level is 31 metres.\nAnn\t31\nSold.", 1012, "changed"),
        ("The level is 31 metres now.\nAnn\t31", 1004, "changed"),
        ("Closed for repairs.\nAnn\n31", 1004, "changed"),
        ("Why?\nThe level is 32 metres.\nAnn\t31", 1000, "changed"),
        ("The level is 31 metres.\nA whole new paragraph.\nAnn\t31", 1100, "changed"),
    ],
)
def test_other_rules_alone_do_not_make_a_page_changed(store, text, size, change):
    store.write([record("/", "The level is 31 metres.¶\nAnn\n31", sha256="a", size=1000)])
    store.db.query("UPDATE records SET reading = NULL")
    store.write([record("/", text, time=2, sha256="b", size=size)])
    assert [(each["change"], each["content"]) for each in store.records()] == [(change, text)]


def test_the_end_of_a_pass_reads_no_records_of_other_seeds(tmp_path):
    """Counted in steps of SQLite's virtual machine. With many seeds, a scan would be quadratic."""
    with closing(Store(Config.load({"CRAWL_DIR": str(tmp_path)})).open()) as store:
        store.write(record(f"/{n}") for n in range(500))
        counts, seed, steps = PassCounts(store), Seed.parse("http://other.test/"), []
        seeds = [seed, *(Seed.parse(f"http://other.test/{n}") for n in range(500))]
        with StoredCrawl(store).change() as state:
            StoredSeeds(store).save(
                state, [StoredSeed.of(s, {"url": s.url}, (), "") for s in seeds]
            )
        store.db._connection.set_progress_handler(lambda: steps.append(1), 1)
        counts.changes(seed.id, 0)
        counts.failing(seed.id)
        counts.of_other_seeds(seed, b"key", None)
        counts.own_record(seed.id, b"key")
        counts.has_rival(seed, is_running=True)
        write_pending(store, {seed.id: b"key"})
    assert 0 < len(steps) < 500


def test_writers_that_race_for_one_url_log_each_change_once(config, store):
    def write(version):
        with closing(Store(config)) as own:
            for number in range(20):
                together.wait()
                own.write([record(f"/{number}", f"Version {version}", time=version)])

    together = Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        for version in (1, 2):
            list(pool.map(write, [version] * 3))
    changes = store.db.query("SELECT change FROM changes ORDER BY number")
    assert [row["change"] for row in changes] == ["new"] * 20 + ["changed"] * 20
