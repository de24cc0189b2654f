"""Every entry that lftp finds in a listing, we find. For a longer run, set ODD_CASES."""

import asyncio
import os
import random
import subprocess
from collections import Counter

import pytest

from crawler.net.route import Route
from crawler.net.tls import Tls
from crawler.trees.base import Account
from crawler.trees.job import TreeJob
from crawler.trees.pool import Pool
from tests.support.ftp import Scripted
from tests.support.processes import program

CASES = int(os.environ.get("ODD_CASES", 150))
NAMES = [
    "a.txt",
    "two words.pdf",
    "отчёт 2021.doc",
    "报告.xls",
    "12",
    "Jan  5  2020 x",
    "a-b_c",
    "x;1",
    "5 Mar 14:02",
]
OWNERS = [
    "1 ftp      ftp  ",
    "2 0        0    ",
    "1 ftp ",
    "12 1001 20",
    "1 иван  users",
    "1 owner group",
]
UNIX_DATES = [
    *(
        "Mar  5 14:02",
        "Mar 05  2021",
        "MAR  5  2021",
        "Mar  5 2021",
        "Mar 05 2021 ",
        " 5 Mar 14:02",
    ),
    *(
        "1月 5日 14:02",
        "3月 12 2021",
        "12月  5 14:02",
        "мар  5  2021",
        "янв.  5 14:02",
        "5. Mär 2021",
    ),
    *("2021-03-05 14:02", "2021-03-05 14:02:07.000000000 +0800", "Mar  5 14:02:07", "Feb 30  2021"),
    *("Jan  1  1601", "??? ?? ?????", "Mar  5 24:61"),
]
DOS_DATES = [
    *("03-05-21  02:02PM", "03-05-2021  02:02PM", "03-05-21  14:02", "2021-03-05  14:02"),
    *(
        "05.03.2021  14:02",
        "2021/03/05  02:02 PM",
        "03/05/2021  02:02:07 pm",
        "2021-03-05  下午 02:02",
    ),
]


def dialect(dice):
    """A function from a name, whether it is a directory, and a size, to a line."""
    owner, unix, dos = dice.choice(OWNERS), dice.choice(UNIX_DATES), dice.choice(DOS_DATES)
    if "?" in unix or "1601" in unix:
        owner = OWNERS[0]  # With neither a date nor the usual columns, no client can tell.
    mode = dice.choice(
        ["rw-r--r--", "rwxr-sr-t", "rw-r--r--+", "rw-r--r--.", "rwxrwxrwx@", "---------"]
    )
    return dice.choice(
        [
            *[lambda name, is_dir, size: f"{'-d'[is_dir]}{mode} {owner} {size:8} {unix} {name}"]
            * 8,
            *[
                lambda name, is_dir, size: (
                    f"{dos} {'      <DIR>         ' if is_dir else f'{size:20}'} {name}"
                )
            ]
            * 3,
            lambda name, is_dir, size: (
                f"{dos} {'      <DIR>         ' if is_dir else f'{size:20,}'} {name}"
            ),
            lambda name, is_dir, size: (
                f"{'-d'[is_dir]} [RWCEAFMS] admin {size:9} Mar 05 14:02 {name}"
            ),
            lambda name, is_dir, size: (
                f"{'-d'[is_dir]}{mode}  {'folder' if is_dir else '  0 7'} {size:6} "
                f"Mar  5  2021 {name}"
            ),
            lambda name, is_dir, size: (
                f"+i8.2,m1614952920,{'/' if is_dir else f'r,s{size}'},\t{name}"
            ),
            lambda name, is_dir, size: (
                f"{size:12}      {'     DIR' if is_dir else 'A       '}   03-05-21   14:02  {name}"
            ),
            lambda name, is_dir, size: (
                f"QSYS {size:12} 03/05/21 14:02:07 *{'DIR ' if is_dir else 'STMF'}      "
                f"{name}{'/' * is_dir}"
            ),
        ]
    )


async def our_names(server):
    pool, account = Pool(), Account("ftp", *server.server_address, "me", "secret")
    try:
        found = await pool.run(TreeJob(b"/", "dir", None), account, Route(account.host, Tls()), 20)
    finally:
        pool.close_idle(0)
    return {entry.name.decode() for entry in found.entries}


@pytest.mark.slow
def test_we_find_every_entry_that_lftp_finds():
    settings = "set ftp:ssl-allow no; set ftp:ignore-pasv-address yes; set net:max-retries 1"
    lftp, tally, wrong = program("lftp"), Counter(), []
    with Scripted({}) as server:
        for seed in range(CASES):
            dice = random.Random(seed)
            line, names = dialect(dice), dice.sample(NAMES, 4)
            lines = [
                line(name, dice.random() < 0.3, dice.choice([0, 12, 2019, 5 * 10**9]))
                for name in names
            ]
            lines[:0] = dice.choice([[], ["total 8"], ["итого 1,2M"], ["总用量 8"]])
            server.listing = "".join(f"{each}\r\n" for each in lines).encode()
            command = [lftp, "--norc", "-c", f"{settings}; open {server.url}; cls -1a"]
            theirs = subprocess.run(
                command, capture_output=True, env={"LC_ALL": "C.UTF-8", "HOME": "/nonexistent"}
            )
            ours = asyncio.run(our_names(server))
            found = {name.rstrip("/") for name in theirs.stdout.decode().splitlines()}
            tally.update(
                listed=len(names), lftp=len(found & set(names)), ours=len(ours & set(names))
            )
            if ours != set(names):  # We go further than lftp: no entry may be missed or made up.
                wrong.append((lines, ours))
    print(f"Of {CASES} listings, entries: {dict(tally)}")
    assert wrong == []
    assert tally["lftp"] > tally["listed"] / 4
