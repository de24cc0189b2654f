"""Options that cannot apply to their seed."""

from crawler.schemes import scheme_of
from crawler.seeds import Seed

_OF_PAGES = (
    *("render", "wait_for", "scroll", "click", "requisites", "keep_html", "content_css", "fields"),
    *(
        "restrict_xpaths",
        "restrict_css",
        "restrict_text",
        "tags",
        "attrs",
        "deny_tags",
        "deny_attrs",
    ),
    *("nofollow", "robots_meta", "search_terms", "form", "sitemaps", "canonicalize"),
)
_OF_HTTP = ("tree", "robots", "headers", "cookies", "login_url", "http_user", "http_pass")
_ONLY_FOR = {"ssh_key": ("sftp",), "ftp_tls": ("ftp", "ftps"), "ftp_passive": ("ftp", "ftps")}
_OF_FTP_LINKS = ("ftp_tls", "ftp_passive")  # A page may link to an FTP server.


def unused_options(seed: Seed) -> str | None:
    """A warning that names them."""
    scheme, is_web = seed.url.partition(":")[0], not scheme_of(seed.url).is_tree
    names = [*_OF_PAGES] * seed.walks(seed.url) + [*_OF_HTTP] * (not is_web)
    names += [
        name
        for name, schemes in _ONLY_FOR.items()
        if scheme not in schemes and not (name in _OF_FTP_LINKS and not seed.walks(seed.url))
    ]
    given = [
        n
        for n in names
        if n in seed.model_fields_set and getattr(seed, n) != Seed.model_fields[n].default
    ]
    kind = "an index" if is_web and seed.tree else f"a seed with {scheme}://"
    return f"{', '.join(given)} cannot apply to {kind}, such as {seed.url}" if given else None
