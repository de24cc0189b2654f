"""Colleagues on a share's page: behind a TLS proxy, by keyboard, and in three languages."""

import json
import re
import ssl
import urllib.request
from contextlib import contextmanager
from importlib.resources import files

import office_oxide
from playwright.sync_api import expect

from tests.support.documents import pdf
from tests.support.ftp import write_tree
from tests.support.office import Office, password_of, start_page
from tests.support.processes import Process, free_port, program
from tests.support.site import page, prose
from tests.ui.conftest import look

TOKEN = "a-long-enough-token"
STATIC = files("crawler.ui") / "static"
OPERATORS_WORDS = re.compile(r"crawl|seed|record|token|index|stored|worker|\btrees?\b", re.I)


@contextmanager
def tls_proxy(folder, certificate, upstream):
    """nginx with nothing but `proxy_pass`, so it changes `Host` and says nothing of TLS."""
    port, temporary = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "proxy.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{
            access_log off; {" ".join(f"{name}_temp_path {folder};" for name in temporary)}
            server {{
                listen 127.0.0.1:{port} ssl;
                ssl_certificate {certificate}; ssl_certificate_key {certificate};
                location /search/ {{ proxy_pass {upstream}/; }}
            }}
        }}""")
    with Process([program("nginx"), "-p", folder, "-c", "proxy.conf"], folder / "proxy.log", port):
        yield f"https://127.0.0.1:{port}/search/"


def office_file(markdown, kind, folder):
    office_oxide.create_from_markdown(markdown, kind, path := folder / f"made.{kind}")
    return path.read_bytes()


def browser_of(tab, locale, errors, **more):
    context = tab.context.browser.new_context(locale=locale, ignore_https_errors=True, **more)
    context.on("weberror", errors.append)
    return context


def type_login(tab, user, password=None):
    expect(tab.locator("#sign-in [name=user]")).to_be_focused()
    tab.keyboard.type(user)
    tab.keyboard.press("Tab")
    tab.keyboard.type(f"{password or password_of(user)}\n")


def test_a_hit_opens_for_a_colleague_after_a_sign_in(any_crawl, ftp_root, certificates, stack, tab):
    crawl, errors = any_crawl, []
    rows = "".join(f"| Сотрудник {n} | {'' if n % 2 else n} | 北京 {n} |\n" for n in range(300))
    sheet = f"# Отпуска\n\n| Имя | Дни | Город |\n|---|---|---|\n{rows}| Иванова | | zebra |\n"
    rules = "# Отпуск 休假\n\n## Сроки\n\nОтпуск длится 28 дней. 年假为 28 天。"
    rules += " The zebra rests.\n\n## Оплата\n\nВсё."
    shared = {
        "Общее/Дни отпуска.xlsx": office_file(sheet, "xlsx", crawl.folder),
        "Общее/Правила 规则.docx": office_file(rules, "docx", crawl.folder),
        "hr/pay.txt": b"The zebra pay.",
    }
    office = Office(write_tree(ftp_root, shared))
    office.give("hr", "hr")
    server = stack.enter_context(office.samba())
    crawl.run(office.seed(f"{server}/share/"))
    upstream = start_page(crawl, "--read-only", "--token", TOKEN)
    url = stack.enter_context(tls_proxy(crawl.folder, certificates.server, upstream))

    ann = browser_of(tab, "en-GB", errors).new_page()
    ann.goto(f"{url}#token={TOKEN}")
    expect(ann.locator("#sign-in")).to_contain_text("see the files on \\\\127.0.0.1")
    expect(ann.get_by_label("User name")).to_be_focused()
    ann.get_by_role("searchbox").fill("zebra")
    ann.keyboard.press("Enter")
    expect(ann.locator("#found")).to_have_text("Nothing found without a sign-in.")
    ann.get_by_label("User name").focus()
    type_login(ann, "ann")
    expect(ann.locator("#found")).to_have_text("3 matches")
    look(ann, "en-search")
    (other_tab := ann.context.new_page()).goto(f"{url}#record?url={server}/share/hr/pay.txt")
    with other_tab.expect_download() as download:
        other_tab.get_by_role("link", name="Download").press("Enter")
    assert download.value.path().read_bytes() == shared["hr/pay.txt"]
    ann.get_by_role("link", name="Дни отпуска.xlsx").press("Enter")
    expect(ann.locator("#document mark")).to_be_in_viewport()
    address = ann.url
    for view in ("tree", "changes", "search?q=zebrra", address.partition("#")[2]):
        ann.goto(f"{url}#{view}")
        expect(ann.locator("section:visible a").first).to_be_visible()
        assert not OPERATORS_WORDS.search(f"{ann.title()} {ann.locator('body').inner_text()}")
    ann.get_by_role("button", name="Sign out").press("Enter")
    expect(other_tab.locator("#problem")).to_contain_text("Sign in to open")
    assert "zebra pay" not in other_tab.content()

    for locale, wrong, found, closed in (
        ("ru-RU", "не принял", "2 результата", "нет к нему доступа"),
        ("zh-CN", "拒绝", "2 条结果", "无权访问"),
    ):
        bob, name = browser_of(tab, locale, errors).new_page(), locale[:2]
        bob.goto(address)
        expect(bob.locator("#token input")).to_be_focused()
        look(bob, f"{name}-key")
        bob.keyboard.type(f"{url}#token={TOKEN}\n")
        type_login(bob, "bob", "wrong")
        expect(bob.locator("#sign-in [role=alert]")).to_contain_text(wrong)
        look(bob, f"{name}-sign-in")
        bob.keyboard.type(f"{password_of('bob')}\n")
        cell = bob.locator("#document td", has=bob.locator("mark"))
        expect(cell).to_be_in_viewport()
        head = bob.locator("#document th").nth(cell.evaluate("cell => cell.cellIndex"))
        expect(head).to_have_text("Город")
        expect(head).to_be_in_viewport()
        look(bob, f"{name}-sheet", whole=False)
        for view, words in {
            "search?q=zebra": found,
            f"tree?url={server}/share/": "Общее/",
            "changes": "规则",
            f"record?url={server}/share/Общее/Правила 规则.docx": "28",
            f"record?url={server}/share/hr/pay.txt": closed,
        }.items():
            bob.goto(f"{url}#{view}")
            expect(bob.locator("main")).to_contain_text(words, use_inner_text=True)
            look(bob, f"{name}-{view.partition('?')[0]}{'-closed' if words == closed else ''}")
    office.smbd.__exit__()
    bob.goto(f"{url}#search?q=zebra")
    expect(bob.locator("#results")).to_contain_text("没有响应")
    assert not errors


def test_a_record_reads_as_its_document_and_opens_at_its_match(crawl, serve, tab):
    def open_hit(words, **filters):
        tab.goto(f"{url}#search?q={words}" + "".join(f"&{n}={v}" for n, v in filters.items()))
        tab.locator("#hits li > a").first.press("Enter")
        expect(tab.locator("#record h2")).to_be_visible()

    long = "".join(f"The {prose(n, 20)} of the {prose(-n, 20)}.\n" for n in range(1, 900))
    slides = "\n\n".join(f"# Topic {n}\n\n{prose(n, 9)} deck{n}" for n in (1, 2, 3))
    shared = {
        "HR/Policies/long text.txt": f"{long}One or more ﬂamingos guard the lake.\n{long}".encode(),
        "HR/handbook.pdf": pdf("First page", "Second page"),
        "HR/deck.pptx": office_file(slides, "pptx", crawl.folder),
        "HR/note.docx": office_file("A note on the lake.", "docx", crawl.folder),
    }
    table = "<table><tr><th>Item<th>Old<th>New<tr><td>kettle<td><td>&lt;b&gt;9</table>"
    site = serve({"/": f"<title>Shop</title><main><h2>Prices</h2><p>{prose(1)}{table}</main>"})
    crawl.run(write_tree(crawl.folder / "share", shared), site.url)
    url = f"{start_page(crawl, '--read-only')}/"

    open_hit("kettle")
    expect(tab.locator("#document").get_by_role("heading")).to_have_text("Prices")
    expect(tab.locator("#document td")).to_have_text(["kettle", "", "<b>9"])
    expect(tab.locator("#record article > .quiet")).to_have_text(f"{site.url}/")
    open_hit("deck3")
    expect(tab.locator("#document .place")).to_have_text(["Slide 1", "Slide 2", "Slide 3"])
    open_hit("handbook")
    expect(tab.locator("#record")).not_to_contain_text("the match is on")
    open_hit("second page", type="*.pdf")
    expect(tab.locator("#record")).to_contain_text("the match is on page 2")
    for words, marks in {
        '"one or more"': ["One or more"],
        "flamingo": ["ﬂamingos"],
        "who is the guard of the lake?": ["guard", "lake"],
    }.items():
        open_hit(words, under="hr/policies")
        expect(tab.locator("#document mark")).to_have_text(marks)
        expect(tab.locator("#document mark").first).to_be_in_viewport()

    (earlier := tab.get_by_role("button", name="Show earlier text")).focus()
    first = tab.locator(
        f"[data-start='{tab.locator('#document p').first.get_attribute('data-start')}']"
    )
    top, count = first.bounding_box()["y"], tab.locator("#document p").count()
    earlier.press("Enter")
    expect(tab.locator("#document p")).not_to_have_count(count)
    assert abs(first.bounding_box()["y"] - top) < 2

    for filters, name in {
        "type=Word": "note.docx",
        "type=txt%20": "long text.txt",
        "under=HR%5CPolicies": "long text.txt",
        "under=/HR/Policies/": "long text.txt",
    }.items():
        tab.goto(f"{url}#search?q=lake&{filters}")
        expect(tab.locator("#hits li > a")).to_have_text([name])
    expect(tab.locator("#hits .quiet").first).to_contain_text("/HR/Policies/long text.txt")


def test_it_serves_tls_itself(crawl, serve, certificates):
    crawl.run(serve({"/": page(text="zebra")}).url)
    url = start_page(crawl, "--read-only", "--tls-cert", certificates.server)
    trusting = ssl.create_default_context(cafile=certificates.authority)
    with urllib.request.urlopen(f"{url}/api/v1/status", context=trusting) as answer:
        assert (url[:6], json.load(answer)["takes_passwords"]) == ("https:", True)
    for flags, cause in {
        ("--tls-cert", "absent.pem"): "absent.pem: No such file",
        ("--tls-cert", certificates.authority): "give a PEM certificate and its key",
        ("--trust-proxy", "proxy.test"): "takes an address or a network",
    }.items():
        assert cause in crawl.command("ui", "--read-only", "--port", 0, *flags, status=1)


def test_every_text_for_readers_has_both_translations():
    scripts = "".join(
        (STATIC / f"{name}.js").read_text()
        for name in ("access", "api", "app", "changes", "dom", "record", "results")
    )
    texts = set(re.findall(r'\bt\((?:[\w.]+ \? "([^"]+)" : )?"([^"]+)"', scripts))
    texts |= set(re.findall(r'^  \w+: "([^"]+)",()$', scripts, re.M))
    texts |= set(
        re.findall(r'data-words(?:="([^"]+)"|[^>]*>([^<"]+)<)', (STATIC / "index.html").read_text())
    )
    wanted = {text for pair in texts for text in pair} - {"", "#results"}
    assert len(wanted) > 70
    for language in ("ru", "zh"):
        translated = dict(
            re.findall(r'^  "(.+?)": (.+),$', (STATIC / f"{language}.js").read_text(), re.M)
        )
        assert wanted - translated.keys() == set()
        assert all(text.count("{}") == translated[text].count("{}") for text in wanted)
