"""The folders in which a file server keeps what was deleted, or earlier states of everything."""

import re
from urllib.parse import unquote

# Of Windows, Samba, Synology, QNAP, NetApp, ZFS, Snapper, macOS and freedesktop.org.
_BIN = re.compile(
    r"/(?:[#@.$~]recycled?(?:[._ ]?bin)?|recycler|\.trash(?:es|-\d+)?|network trash folder"
    r"|[#@.~]snapshots?|@recently-snapshot|@gmt-[\d.-]+|\.zfs|@eadir"
    r"|system volume information)/",
    re.I,
)


def is_in_a_bin(url: str, seed_url: str) -> bool:
    """Whether a waste bin or a snapshot lies between the seed and `url`, or is `url` itself."""
    found = _BIN.findall(unquote(url))
    return bool(found) and len(found) > len(_BIN.findall(f"{unquote(seed_url)}/"))
