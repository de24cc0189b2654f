"""Crawls a known world over every protocol, under every pair of options and events.

The quick form packs all pairs into a few crawls. TRUTH=pairs gives each pair a crawl of its own,
and TRUTH_SEED makes other worlds and packings. A new feature adds itself to OPTIONS or EVENTS.
"""

import os
import random
from contextlib import ExitStack
from itertools import combinations

import pytest

from tests.support import servers, trees
from tests.truth.trial import SEED, Trial
from tests.truth.world import CLOSED, DROPPED

OPTIONS = ("login", "proxy", "render", "requisites", "warc", "keep_html", "workers", "small Redis")
OPTIONS += ("headers", "POST")
EVENTS = ("session ends", "503", "refusal", "new options", "pause", "drop", "recrawl")
EVENTS += ("new password", "unreadable", "forget", "killed worker", "page away", "maintenance")
EVENTS += ("Redis lost", "Redis older", "store restored", "wall", "withdrawn right", "jobs")
EVENTS += ("readers",)
FACTORS_A_CRAWL = 20


def cases():
    factors, dice = OPTIONS + EVENTS, random.Random(SEED)
    if os.environ.get("TRUTH") == "pairs":
        yield from combinations(factors, 2)
        return
    left = set(combinations(factors, 2))
    while left:
        tries = [
            sorted(dice.sample(factors, FACTORS_A_CRAWL), key=factors.index) for _ in range(500)
        ]
        best = max(tries, key=lambda case: len(left.intersection(combinations(case, 2))))
        left -= set(combinations(best, 2))
        yield tuple(best)


@pytest.fixture(scope="module")
def real_servers():
    with ExitStack() as stack:
        (root := stack.enter_context(servers.public_folder()) / "root").mkdir()
        (root.parent / "dav").symlink_to(root)  # Each nginx needs a folder for its own files.
        started = {
            "ftp": trees.SERVERS["vsftpd"](root),
            "sftp": trees.openssh(root),
            "smb": trees.samba(root, guests=False),
            "index": trees.nginx(root),
            "dav": trees.nginx(root.parent / "dav", dav=True),
        }
        yield root, {name: stack.enter_context(server) for name, server in started.items()}


@pytest.mark.parametrize("case", list(cases()), ids="+".join)
def test_all_is_stored_right_or_counted_and_no_server_is_harmed(
    case, real_servers, tmp_path, stack
):
    trial = Trial(case, real_servers, tmp_path, stack)
    crawl, without = trial.crawl, ()
    if "drop" in case:
        crawl.command(
            "seed", next(trial.seeds("bob", depth=1) if "new options" in case else trial.seeds())
        )
        crawl.command("drop", f"/{DROPPED}/")
        without += (DROPPED,)
    if "refusal" in case:
        trial.refuse(True)
        without += (CLOSED,)
    if "new options" in case:
        trial.run("run", *trial.seeds("bob", depth=1))
        assert "too deep" in trial.summary
        for gate in trial.gates.values():
            gate.readers.clear()

    trial.run_with_events("run", *trial.seeds(), *trial.other_seeds(), is_first=True)
    trial.assert_stored_right(without)
    assert all(gate.readers <= {"ann", None} for gate in trial.gates.values())
    if "drop" in case:
        assert "links dropped" in trial.summary or "Redis lost" in case  # The counts were in it.
        assert not [h for site in trial.sites.values() for h in site.hits if DROPPED in h.path]
    if without:
        trial.refuse(False)
        trial.give_bobs_seed_again()
        crawl.command("retry")
        trial.run("run")
        trial.assert_stored_right()

    if "store restored" in case:
        trial.restore_the_store()
        trial.assert_stored_right()
    if "Redis older" in case:
        trial.bring_back_an_older_redis()
        trial.assert_stored_right()
    if "unreadable" in case:  # It can be entered, and not listed.
        trial.refuse(True, 0o311)
        trial.run("recrawl")
        assert " 0 changed, 0 gone" in trial.summary
        assert all(event["failed"] for event in trial.last_events(trial.urls))
        trial.refuse(False)
        crawl.command("retry")
        trial.run("run")
    if "new password" in case:
        trial.change_passwords()
    if "page away" in case:
        trial.lose_a_page_for_a_pass()
    if "maintenance" in case:
        trial.close_for_maintenance()
    if "wall" in case:
        trial.meet_a_wall()
    if "withdrawn right" in case:
        trial.withdraw_a_right()
    if "jobs" in case:
        trial.run_jobs_beside_a_pass()
    if "forget" in case:
        trial.forget()
    if {
        "unreadable",
        "new password",
        "page away",
        "maintenance",
        "wall",
        "withdrawn right",
        "jobs",
        "forget",
    } & set(case):
        trial.assert_stored_right()
    if "recrawl" in case:
        edits = trial.world.edit()
        trial.refuse("refusal" in case)
        trial.run_with_events("recrawl")
        trial.assert_changes_are(edits)
        trial.refuse(False)
        trial.give_bobs_seed_again()
        trial.run("recrawl")
        if "refusal" in case:  # What was withheld is back, which is a change.
            trial.run("recrawl")
        assert "0 new, 0 changed, 0 gone" in trial.summary
        assert not any(event["changed"] or event["gone"] for event in trial.last_events(trial.urls))
        trial.assert_stored_right()
    if "readers" in case:
        trial.let_a_reader_in()
    if "warc" in case:
        trial.assert_archived_right()
    if "login" in trial.case and "new options" in case:
        trial.gates["web"].login = None  # So the links that act are in sight.
        trial.run("run", next(trial.seeds(user=None)))
    trial.assert_no_harm()
