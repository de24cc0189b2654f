"""Who may see a seed's records: every reader, those whom its server lets in, or none."""

from collections.abc import Collection

from crawler import urls
from crawler.schemes import scheme_of
from crawler.seeds.seed import Seed

# A seed's `checked_by` is one of these two, or the origin of the server that is asked.
NO_CHECK = ""
NO_SERVER = "none"
_GUESTS = ("anonymous", "ftp", "guest")
# What a reader cannot do with a name and a password of their own.
_OTHER_LOGINS = ("login_url", "cookies", "client_cert", "form")


def checked_by(seed: Seed, lacks: Collection[str] = (), default_ftp_user: str = "") -> str:
    """Returns who decides what readers see of a seed. `lacks` names secrets that it is without."""
    given = {*lacks, *(name for name in (*_OTHER_LOGINS, "ssh_key") if getattr(seed, name))}
    scheme = scheme_of(seed.url)
    ftp_user = seed.ftp_user or (default_ftp_user if seed.url.startswith("ftp") else "")
    has_ftp_account = bool(ftp_user) and ftp_user.lower() not in _GUESTS
    has_other_login = bool(scheme.http_scheme) and (
        bool(given & {*_OTHER_LOGINS, "headers", "meta"} or seed.secret_headers)
        or (has_ftp_account and not scheme.is_tree)  # For the servers that its pages link to.
    )
    has_credentials = has_other_login or has_ftp_account or seed.http_user or "ssh_key" in given
    if seed.readers == "all" or not (seed.readers or has_credentials):
        return NO_CHECK
    if has_other_login or seed.renders_all or seed.url.startswith("file:"):
        return NO_SERVER
    return urls.origin(seed.url)
