"""A page's login or search form, filled in as a browser would send it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from form2request import form2request
from parsel import Selector

from crawler import urls
from crawler.extract.page.html import Page

FORM_TYPE = "application/x-www-form-urlencoded"
_TEXT_FIELDS = ".//input[not(@type) or re:test(@type, '^(text|search)$', 'i')]/@name"
_PASSWORD_FIELDS = ".//input[re:test(@type, '^password$', 'i')]"


class FormError(Exception):
    """The page has no such form, or it cannot be sent."""


class Submission(NamedTuple):
    """The request that a browser would send for a form."""

    url: str
    method: str
    body: str


def _forms(page: Page, selector: str | None) -> list[Selector]:
    matches = Selector(text=page.source, base_url=page.base).css(selector or "form")
    return list(matches.xpath("ancestor-or-self::form | .//form"))


def login_form(page: Page, selector: str | None, names: Iterable[str]) -> Selector | None:
    """Returns the first form that has every one of the named fields."""
    wanted = set(names)
    forms = _forms(page, selector)
    return next((form for form in forms if wanted <= set(form.xpath(".//@name").getall())), None)


def search_form(page: Page, selector: str | None, field: str | None) -> tuple[Selector, str]:
    """Returns the first form that has a text field and asks for no password, and that field."""
    for form in _forms(page, selector):
        names = form.xpath(".//@name" if field else _TEXT_FIELDS).getall()
        if (field in names if field else names) and not form.xpath(_PASSWORD_FIELDS):
            return form, field or names[0]
    raise FormError("the page has no search form that fits search_form and search_field")


def submit(page: Page, form: Selector, values: Mapping[str, str]) -> Submission:
    if not form.attrib.get("action", "").strip():
        form.root.set("action", page.url)  # And not its <base>.
    try:
        request = form2request(form, dict(values), enctype=FORM_TYPE)
    except (ValueError, NotImplementedError) as error:
        raise FormError(f"the form cannot be sent: {error}") from None
    is_get = request.method == "GET"
    action, _, query = request.url.partition("?") if is_get else (request.url, "", "")
    # form2request writes UTF-8, and a GBK or CP1251 site expects its own encoding.
    fields = parse_qsl(query if is_get else request.body.decode(), keep_blank_values=True)
    encoding = (form.attrib.get("accept-charset") or "").lower()
    encoding = "utf-8" if "utf-8" in encoding else page.encoding
    data = urlencode(fields, encoding=encoding, errors="xmlcharrefreplace")
    if not (url := urls.resolve(page.base, f"{action}?{data}" if is_get else action)):
        raise FormError("the form's action is not a web address")
    return Submission(url, request.method, "" if is_get else data)
