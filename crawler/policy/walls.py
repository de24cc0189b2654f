"""Whether an answer may be a firewall's or a maintenance page, in place of the real one."""

import re
from collections.abc import Mapping
from hashlib import blake2b
from itertools import islice
from typing import Any

from crawler.utils.notices import without_varying_parts

_LARGEST = 200_000
_LARGEST_WITHOUT_A_SIGN = 32_000
_MOST_LINKS = 5
_LONGEST_TEXT = 1500
# By these, firewalls tell a program that it has got a challenge in place of the page.
_HEADERS = {
    b"Cf-Mitigated": b"challenge",
    b"X-Amzn-Waf-Action": b"",
    b"X-Vercel-Mitigated": b"",
    b"X-Dd-B": b"",
    b"Sg-Captcha": b"challenge",
}
# What only a challenge loads. The scripts that these firewalls add to every page are not here.
_SCRIPTS = re.compile(
    rb"_cf_chl_opt|anubis_challenge|ddos-guard/js-challenge|__qrator/qauth|captcha-delivery\.com"
    rb"|_Incapsula_Resource\?(?:CWUDNSAI|SWUDNSAI)|window\.gokuProps|px-captcha|acw_sc__v2"
    rb"|__jsl_clearance|sucuri_cloudproxy_js|/checkcaptcha\?"
)
_LINK = re.compile(rb"<[aA]\s")
_MARKUP = re.compile(
    rb"<(script|style|svg)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*>", re.S | re.I
)


def has_a_challenges_header(headers: Mapping[bytes, Any]) -> bool:
    """Takes Scrapy's headers, whose names are in title case."""
    names = _HEADERS.keys() & headers.keys()
    return any(_HEADERS[name] in (headers[name] or b"").lower() for name in names)


def has_few_links(body: bytes) -> bool:
    """Whether a page is small and leads almost nowhere. Only such a one can be a wall's."""
    return len(body) <= _LARGEST and not next(islice(_LINK.finditer(body), _MOST_LINKS, None), None)


def is_a_challenge(body: bytes) -> bool:
    """Whether a page says little, and runs a firewall's script. An article about one does not."""
    if not (sign := _SCRIPTS.search(body)):
        return False
    text = _text_of(body)
    return len(text) <= _LONGEST_TEXT and sign[0].decode() not in text


def short_text(body: bytes) -> str | None:
    """Returns a fingerprint of a page's text, if that is short."""
    if len(body) > _LARGEST_WITHOUT_A_SIGN or len(text := _text_of(body)) > _LONGEST_TEXT:
        return None
    return blake2b(without_varying_parts(text).encode(), digest_size=6).hexdigest()


def _text_of(body: bytes) -> str:
    return b" ".join(_MARKUP.sub(b" ", body).split()).decode("latin-1")
