"""Which waits count as a server's silence, and which end sooner."""

import asyncio
import socket
from contextlib import closing

import pytest

from crawler.net.route import Route
from crawler.net.sinks import Sink
from crawler.net.tls import Tls
from crawler.trees.base import Account
from crawler.trees.job import TreeJob
from crawler.trees.pool import Pool
from tests.support.ftp import Scripted


def fetch(server, *sinks, timeout):
    async def in_turn():
        pool, account = Pool(), Account("ftp", *server.server_address, "me", "secret")
        try:
            for sink in sinks:
                await pool.run(
                    TreeJob(b"/f", "file", sink), account, Route(account.host, Tls()), timeout
                )
        finally:
            pool.close_idle(0)

    asyncio.run(in_turn())


def test_a_slow_disk_is_not_a_silent_server():
    class SlowSink(Sink):
        async def write(self, chunk):
            await asyncio.sleep(3)
            await super().write(chunk)

    with Scripted({"f": b"abc"}) as server:
        fetch(server, sink := SlowSink(), timeout=2)
    assert sink.buffer == b"abc"


def test_a_refused_data_connection_is_not_waited_for():
    def script(session, verb, _):
        if server.count("PASV") < 2:
            return False
        port = deaf.getsockname()[1]
        return verb == "RETR" or session.say(f"227 (127,0,0,1,{port // 256},{port % 256})")

    with closing(socket.socket()) as deaf, Scripted({"f": b"abc"}, script=script) as server:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError):
            fetch(server, Sink(), Sink(), timeout=60)


def test_a_server_that_gives_no_sizes_has_not_lost_its_files():
    def script(session, verb, _):
        return verb == "SIZE" and session.say("502 not implemented")

    async def describe(server):
        pool, account = Pool(), Account("ftp", *server.server_address, "me", "secret")
        try:
            return await pool.run(
                TreeJob(b"/f", "file", None), account, Route(account.host, Tls()), 30
            )
        finally:
            pool.close_idle(0)

    with Scripted({"f": b"abc"}, script=script) as server:
        assert asyncio.run(describe(server)) == (None, None, "described")
