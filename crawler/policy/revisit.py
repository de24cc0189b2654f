"""When a URL has probably changed, going by its history."""

import math

# What is assumed of a URL before it has a history: half a change in half a day.
_PRIOR_CHANGES = 0.5
_PRIOR_SECONDS = 43_200


def is_due(first_seen: float, checked: float, changes: int, now: float) -> bool:
    """Whether a change since `checked` is more likely than not, if changes come at random."""
    observed = checked - first_seen
    # Seen to change, a URL is judged by its own pace, however short its history is.
    prior = 0 if changes and observed > 0 else _PRIOR_SECONDS
    rate = (changes + _PRIOR_CHANGES) / (observed + prior)
    return rate * (now - checked) >= math.log(2)
