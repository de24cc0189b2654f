"""How many fetches at once the limit on open files allows."""

import logging
import resource
from contextlib import suppress

from crawler.settings import SITES

logger = logging.getLogger("crawler.worker")
# For idle connections, the store, the spool, parsers and name lookups.
_KEPT_FREE = 384
# An FTP fetch has two connections, and a second address may be tried beside the first.
_FOR_A_FETCH = 2


def allowed_fetches(wanted: int) -> int:
    """Raises the process's limit as far as it is needed and allowed."""
    (limit, highest), needed = (
        resource.getrlimit(resource.RLIMIT_NOFILE),
        _KEPT_FREE + _FOR_A_FETCH * wanted,
    )
    if limit == resource.RLIM_INFINITY or limit >= needed:
        return wanted
    with suppress(ValueError, OSError):
        raised = needed if highest == resource.RLIM_INFINITY else min(needed, highest)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, highest))
        limit = raised
    allowed = min(wanted, max(limit - _KEPT_FREE, limit // 4) // _FOR_A_FETCH)
    if allowed < wanted:
        logger.log(
            logging.INFO if wanted == SITES["CONCURRENT_REQUESTS"] else logging.WARNING,
            "Fetching %d URLs at once, not %d: this process may open only %d files (ulimit -n)",
            *(allowed, wanted, limit),
        )
    return allowed
