import pytest

from crawler.config import Config
from crawler.errors import CrawlerError
from crawler.seeds import lists
from crawler.seeds.options import SeedError, reveal
from crawler.seeds.seed import Seed, describe


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("example.org/x", "https://example.org/x"),
        ("example.org:8080/x", "https://example.org:8080/x"),
        (" HTTP://Example.org ", "http://example.org/"),
        ("http://intranet", "http://intranet/"),
        ("пример.рф", "https://xn--e1afmkfd.xn--p1ai/"),
        ("ftp://me:pw@h/a b", "ftp://h/a%20b"),
        ('{"url": "ftp://h/я", "ftp_encoding": "cp1251"}', "ftp://h/%FF"),
    ],
)
def test_a_seed_is_read_as_it_was_meant(typed, url):
    seed = Seed.parse(typed)
    assert seed.url == url
    assert Seed.model_validate_json(seed.to_json()).to_json() == seed.to_json()


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("123", "not a URL"),
        ("url", "not a URL"),
        ("file://nas/share/", "with no host"),
        ("/etc/passwd", "not a URL"),
        ("http://a.org http://b.org", "second URL"),
        ("http://h:99999/", "host and port"),
        ("ftp://h/a%0D%0ADELE", "line break"),
        ("http://h/" + "x" * 70_000, "longer than"),
        ("ftp://user:123/abc@h/", "a password must have"),
        ('{"url": 5}', "not a URL"),
        ('{"url": "h.org", "allow": "a{99999999999999}"}', "bad regular expression"),
        ('{"url": "h.org", "meta": {"a": "\\ud800"}}', "not Unicode"),
        ('{"url": "h.org", "delay": 1e308}', "delay"),
        ('{"depth": 1}', "url: Field required"),
        ('{"url": "h.org", "perhost": 1}', "unknown option 'perhost'; the nearest is 'per_host'"),
        ('{"url": "h.org", "deny": "("}', "deny: bad regular expression"),
        ('{"url": "h.org", "restrict_css": "a["}', "restrict_css: bad CSS selector"),
        ('{"url": "h.org", "restrict_xpaths": "//["}', "restrict_xpaths: XPath error"),
        ('{"url": "h.org", "delay": -1}', "delay"),
        ('{"url": "h.org", "strategy": "focused"}', "needs keywords"),
        ('{"url": "h.org", "ftp_encoding": "klingon"}', "unknown encoding"),
        ('{"url": "h.org", "password": "${HOME}"}', "CRAWLER_"),
        ('{"url": "h.org", "meta": {"ftp_password": "${HOME}"}}', "CRAWLER_"),
        ('{"url": "h.org", "http_pass": "x"}', "give 'user' and 'password'"),
        ('{"url": "ftp://h.org", "meta": {"ftp_tls": true}}', "ftp_tls as an option"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_seed_names_its_cause(typed, cause):
    with pytest.raises(SeedError, match=cause):
        Seed.parse(typed)


@pytest.mark.parametrize(
    "raw",
    [
        "ftp://u:hunter2@h:bad/",
        "u:hunter2@h",
        '{"url": "x", "ftp_password": "hunter2"',
        "ftp://u:hunter2/x@h",
    ],
)
def test_a_rejected_seed_is_described_without_its_secrets(raw):
    assert "hunter2" not in describe(raw)


def test_secrets_stay_with_their_host(monkeypatch):
    seed = Seed.parse("https://example.org/")
    assert seed.owns("https://www.example.org/a")
    assert not any(
        map(
            seed.owns,
            ["http://example.org/", "https://example.org.evil/", "https://example.org:8443/"],
        )
    )
    monkeypatch.setenv("CRAWLER_PW", "s3")
    assert reveal("Bearer ${CRAWLER_PW}") == "Bearer s3"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_seed_list_is_read_as_people_save_it(tmp_path, encoding, newline):
    lines = ["# sites", "", "  http://a.org/#top\t", "http://b.org/я  # main", '"http://c.org/a,b"']
    (path := tmp_path / "seeds.txt").write_bytes(newline.join(lines).encode(encoding))
    expected = [(3, "http://a.org/#top"), (4, "http://b.org/я"), (5, "http://c.org/a,b")]
    assert list(lists.read_list(path)) == expected


def test_crawl_toml_layers_defaults_seeds_and_flags(tmp_path):
    text = '[defaults]\ndepth = 1\ndelay = 2\n[[seeds]]\nurl = "a.org"\ndepth = 3\nper_host = 1'
    (path := tmp_path / "crawl.toml").write_text(text, "utf-8-sig", newline="\r\n")
    [seed] = lists.read_toml(path, {"per_host": 9})[1]
    assert (seed.depth, seed.delay, seed.per_host) == (3, 2, 9)


def test_a_bad_setting_is_named():
    with pytest.raises(CrawlerError, match="LEASE_SECONDS=soon"):
        Config.load({"LEASE_SECONDS": "soon"})


def test_size_settings_take_units():
    config = Config.load(
        {"DOWNLOAD_MAXSIZE": "200MB", "WARC_MAX_BYTES": "1 GiB", "PARSE_MEMORY_MB": "2GB"}
    )
    assert (config.download_maxsize, config.warc_max_bytes, config.parse_memory_mb) == (
        2 * 10**8,
        2**30,
        2000,
    )
    for name in ("DOWNLOAD_MAXSIZE", "PARSE_MEMORY_MB"):
        with pytest.raises(CrawlerError, match=f"{name}=much"):
            Config.load({name: "much"})
