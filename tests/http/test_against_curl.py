"""Where `curl --compressed` gets the whole body, so do we. For a longer run, set ODD_CASES."""

import os
import subprocess
from collections import Counter

import pytest

from crawler.errors import FetchError
from tests.http.odd import odd_response
from tests.support.processes import program
from tests.support.raw import RawServer, fetch

CASES = int(os.environ.get("ODD_CASES", 300))


@pytest.mark.slow
def test_we_get_every_body_that_curl_gets_and_never_a_cut_one():
    curl, tally, wrong = program("curl"), Counter(), []
    with RawServer(lambda path, _: odd.pieces) as server:
        for seed in range(CASES):
            odd, is_cut = odd_response(seed)
            url = f"{server.url}/{seed}"
            theirs = subprocess.run(
                [curl, "-s", "--noproxy", "*", "--compressed", "-m", "20", url], capture_output=True
            )
            try:
                ours = fetch(url).body
            except FetchError:
                ours = None
            tally.update(
                sent=not is_cut,
                curl=theirs.stdout == odd.body and not theirs.returncode,
                ours=ours == odd.body,
            )
            # We go further than curl: every response that was not cut must come whole.
            if (not is_cut and ours != odd.body) or (odd.is_surely_cut and ours is not None):
                wrong.append(seed)
    print(f"Of {CASES} responses, whole: {dict(tally)}")
    assert wrong == []
    assert tally["curl"] > CASES / 4
