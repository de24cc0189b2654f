"""Replies, however the network cuts them."""

import asyncio
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from crawler.trees.ftp.control import Control

WIRE = b"220-Welcome\r\n220-\xff\r\n 220 indented\r\n150 inside\r\n220 ready\r\n150 go\n226\r\n"
REPLIES = ["220-Welcome\n220-\xff\n 220 indented\n150 inside\n220 ready", "150 go", "226"]


@given(st.sets(st.integers(1, len(WIRE) - 1)))
def test_replies_come_whole_and_in_order(cuts):
    async def read():
        control, ends = Control(), [0, *sorted(cuts), len(WIRE)]
        for start, end in pairwise(ends):
            control.data_received(WIRE[start:end])
        return [await control.reply() for _ in REPLIES], control.has_spoken

    assert asyncio.run(read()) == (REPLIES, False)
