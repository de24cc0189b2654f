"""Fills in a seed's login form. Its session decides when."""

import re
from functools import partial

from scrapy.http import Response

from crawler import urls
from crawler.bridge.faults import describe_status, header
from crawler.browser.jobs import LoginForm
from crawler.browser.rendering import LoginFailed
from crawler.errors import Fault, FetchError
from crawler.extract.page import forms
from crawler.extract.page.html import Page
from crawler.seeds.options import SeedError, reveal
from crawler.steps.fetch.rendering import Renderer
from crawler.steps.fetch.send import Sender
from crawler.steps.fetch.session import is_login_url
from crawler.steps.visit import Visit

_REDIRECTS = 10
_SCRIPT = re.compile(r"<script|\son(?:submit|click)=", re.I)


async def log_in(visit: Visit, sender: Sender, renderer: Renderer) -> str | None:
    """Returns why the login has failed, if it has."""
    try:
        await _submit_form(visit, sender, renderer)
    except (forms.FormError, LoginFailed, SeedError) as error:
        return f"login failed: {error}"
    return None


async def _submit_form(visit: Visit, sender: Sender, renderer: Renderer) -> None:
    seed = visit.seed.options
    fetch = partial(sender.follow, visit, redirects=_REDIRECTS)
    login_url = str(seed.login_url)
    page = _page(response := await fetch(login_url.partition("#")[0]))
    values = {name: reveal(value) for name, value in seed.login_fields.items()}
    if seed.renders and _SCRIPT.search(page.source):
        url = urls.with_route(page.url, login_url)
        await renderer.log_in(visit, response, url, LoginForm(values, seed.login_form))
        return
    form = forms.login_form(page, seed.login_form, seed.login_fields)
    if form is None:
        if is_login_url(page.url, seed):
            raise forms.FormError(f"{page.url} has no form with {', '.join(seed.login_fields)}")
        return  # Sent elsewhere: the cookies are good as they are.
    url, method, body = forms.submit(page, form, values)
    if not seed.owns(url) and not urls.same_origin(url, login_url):
        raise forms.FormError(f"the form would send the password to {urls.origin(url)}")
    headers = {"Content-Type": forms.FORM_TYPE, "Referer": page.url}
    answer = await fetch(url, method=method, body=body, headers=headers)
    if forms.login_form(_page(answer), seed.login_form, seed.login_fields) is not None:
        raise forms.FormError("the site shows its login form again; check login_fields")


def _page(response: Response) -> Page:
    if response.status >= 500 or response.status == 429:
        raise FetchError(Fault.LOGIN_PAGE_DOWN, describe_status(response.status))
    if response.status >= 400:
        raise forms.FormError(f"HTTP {describe_status(response.status)}")
    return Page(response.url, response.body, header(response, b"Content-Type"))
