"""Why a link is not fetched. `Omission` is the one table of reasons, as `Fault` is of errors."""

from enum import StrEnum, unique
from typing import Self


@unique
class Omission(StrEnum):
    """A reason to leave a link out: its code, its description, and what would fetch the link.

    The codes are public, in `status` and `/metrics`. A refused link is only counted. A parked one
    also waits in Redis, and returns to its queue when the reason is lifted.
    """

    description: str
    remedy: str

    # fmt: off
    # Refused by an option of the seed, which the code names.
    SCOPE           = "scope",           "out of scope",                    "--scope"
    DEPTH           = "depth",           "too deep",                        "--depth"
    ALLOW           = "allow",           "refused by --allow",              ""
    DENY            = "deny",            "refused by --deny",               ""
    ALLOW_DOMAINS   = "allow_domains",   "refused by --allow-domains",      ""
    DENY_DOMAINS    = "deny_domains",    "refused by --deny-domains",       ""
    DENY_EXTENSIONS = "deny_extensions", "to media or programs",            "--deny-extensions ''"
    INCLUDE         = "include",         "refused by --include",            ""
    EXCLUDE         = "exclude",         "refused by --exclude",            ""
    MIN_SIZE        = "min_size",        "refused by --min-size",           ""
    MAX_SIZE        = "max_size",        "refused by --max-size",           ""
    LOGOUT          = "logout",          "that would log out",              "--logout"
    # Refused for another reason.
    ROBOTS          = "robots",          "closed by robots.txt",            "--no-robots"
    NOFOLLOW        = "nofollow",        "on pages that say nofollow",      "--no-robots-meta"
    REL_NOFOLLOW    = "rel_nofollow",    "marked nofollow",                 "--nofollow last"
    ACTION          = "action",          "that would act, such as edit or delete", "--allow"
    RESTRICT        = "restrict",        "outside the chosen regions",      "--restrict-css and its like"
    FILTER          = "filter",          "refused by the spider's filter_link", ""
    LENGTH          = "length",          "too long",                        ""
    LOOP            = "loop",            "back to a directory above, whose files are stored once", ""
    BIN             = "bin",             "to waste bins or snapshots",      "give one as a seed"
    # Parked.
    TRAP            = "trap",            "parked as a trap",                "`crawler retry` or --no-traps fetches them"
    VIEW            = "view",            "parked as other views of pages",  "`crawler retry` or --no-traps fetches them"
    MAX_PAGES       = "max_pages",       "left by max_pages",               "a higher --max-pages fetches them"
    NEW_OPTIONS     = "new_options",     "that were queued, and that the present options refuse", ""
    PAUSE           = "paused",          "paused",                          "`crawler resume` goes on"
    DROP            = "dropped",         "dropped",                         "`crawler retry` undoes it"
    # fmt: on

    def __new__(cls, code: str, description: str = "", remedy: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_ = code
        member.description = description
        member.remedy = remedy
        return member

    @property
    def explanation(self) -> str:
        """Says why one URL is left out, where the value of an option would not say it."""
        return _EXPLANATIONS.get(self, "")

    def label(self, name: str) -> str:
        """Returns the label of the links that are parked for this reason.

        `name` is the id of their pattern, their seed, or their pause or drop.
        """
        return _LABEL_PREFIXES[self] + name

    @classmethod
    def of_label(cls, label: str, has_pattern: bool = False) -> "Omission":
        for reason, prefix in _LABEL_PREFIXES.items():
            if prefix and label.startswith(prefix):
                return reason
        return cls.TRAP if has_pattern else cls.MAX_PAGES


# In these, {} stands for a pattern.
_EXPLANATIONS = {
    Omission.ROBOTS: "refused by robots.txt",
    Omission.NOFOLLOW: "refused since that page's robots tag says nofollow; robots_meta = false follows it",
    Omission.REL_NOFOLLOW: "refused since the link says nofollow; nofollow = 'last' or allow follows it",
    Omission.ACTION: "refused since it looks like an action, and the seed has credentials; allow follows it",
    Omission.TRAP: "parked: pages like {} add nothing; `retry` releases it",
    Omission.VIEW: "parked: pages like {} are only other views of pages; `retry` releases it",
    Omission.MAX_PAGES: "parked: its seed has used up max_pages",
    Omission.NEW_OPTIONS: "parked: its seed's options have changed since it was queued, and now refuse it",
    Omission.PAUSE: "paused; `resume` goes on",
    Omission.DROP: "dropped; `retry` undoes that",
}
# The Lua scripts know these too.
_LABEL_PREFIXES = {
    Omission.TRAP: "",
    Omission.MAX_PAGES: "",
    Omission.VIEW: "v:",
    Omission.NEW_OPTIONS: "r:",
    Omission.PAUSE: "p:",
    Omission.DROP: "d:",
}
PARKING_REASONS = tuple(_LABEL_PREFIXES)
