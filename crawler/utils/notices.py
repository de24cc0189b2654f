"""What a notice keeps from one URL to the next."""

import re

# Stands for a 403, where the other answers of a wall have the fingerprint of their text.
REFUSAL = "refusal"
# Such a page may repeat its address, and give a time or a request's id.
_VARYING = re.compile(r"(?<![!-~])[!-~]*?(?:/|\d[:-]\d\d|\d\.\d+\.\d|[\da-f]{8})[!-~]*")


def without_varying_parts(text: str) -> str:
    """Returns its words without addresses, times and ids."""
    # One number may be an incident's, or a place in a queue.
    return " ".join(re.sub(r"\d+", "", _VARYING.sub("", text), count=1).split()) or text
