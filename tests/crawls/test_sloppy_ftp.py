"""Servers that lack commands, and replies that only look like errors."""

import asyncio
import socket
from contextlib import closing

import pytest

from crawler.errors import FetchError
from crawler.net.route import Route
from crawler.net.sinks import Sink
from crawler.net.tls import Tls
from crawler.trees.base import Account
from crawler.trees.ftp.tree import FtpClient
from crawler.trees.job import TreeJob
from crawler.trees.pool import Pool
from crawler.trees.watchdog import Watchdog
from tests.support.ftp import Scripted


def walk(script, listing=None, path=b"/", addresses=()):
    """The directory, and the bytes of the file `a`."""

    async def run(server):
        pool, account = Pool(), Account("ftp", *server.server_address, "me", "secret")
        route, file = (
            Route(account.host, Tls(), addresses),
            TreeJob(b"/a", "file", Sink(), wants_date=True),
        )
        try:
            directory = await pool.run(TreeJob(path, "dir", None), account, route, 10)
            await pool.run(file, account, route, 10)
            return [entry.name for entry in directory.entries], directory.problem, file.sink.buffer
        finally:
            pool.close_idle(0)

    with Scripted({"a": b"abc"}, listing, script) as server:
        return asyncio.run(run(server))


def replying(replies):
    def script(session, verb, argument):
        reply = replies.get(f"{verb} {argument}", replies.get(verb))
        return reply and (reply(session) if callable(reply) else session.say(reply))

    return script


def epsv(session):
    return session.say(f"229 Extended (|||{session.listen()}|)")


@pytest.mark.parametrize(
    "replies",
    [
        *({"LIST -a": f"{code} no"} for code in (450, 451, 500, 501, 550)),
        {"LIST -a": lambda session: session.send(b"")},
        {"FEAT": "211-Features\r\n MLST size;\r\n211 End", "MLSD": "451 no"},
        {"PASV": "500 no", "EPSV": epsv},
        {"PASV": "227 without an address", "EPSV": epsv},
        {"PASV": "425 no", "EPSV": epsv},
        {"PASV": "227 (127,0,0,1,0,1)", "EPSV": epsv},
        {"LIST -a": lambda session: session.send(b"total 0\r\n")},
        {"LIST -a": lambda session: session.send(b"ls: -a: No such file or directory\r\n")},
        {"LIST -a": "150 here\r\n451 no"},
        {"HELLO": "120 In a moment\r\n220 ready"},
        {"HELLO": "Welcome!\r\n\r\n220-a\r\nb\r\n220 ready\r\n"},
        {"USER": "230 No password needed"},
        {"FEAT": "451 no", "PWD": "450 no", "MDTM": "450 no", "TYPE": "502 no"},
        {"RETR": lambda session: session.say("200 ok") and session.send(b"abc")},
        {"RETR": lambda session: session.send(b"abc", "150 still here\r\n250 done")},
    ],
)
def test_a_server_that_lacks_or_adds_something_is_walked(replies):
    assert walk(replying(replies)) == ([b"a"], None, b"abc")


def test_active_mode_is_the_last_resort():
    def script(session, verb, argument):
        if verb == "PORT":
            high, low = map(int, argument.split(",")[4:])
            session.port = high * 256 + low
            return session.say("200 ok")
        if verb in ("LIST", "RETR"):
            session.say("150 here")
            with socket.create_connection(("127.0.0.1", session.port)) as data:
                data.sendall(session.server.listing if verb == "LIST" else b"abc")
            return session.say("226 done")
        return verb == "PASV" and session.say("502 no")

    assert walk(script) == ([b"a"], None, b"abc")


@pytest.mark.parametrize(
    "reply",
    [
        "550 No files found",
        "450 *: No such file or directory",
        "550 Файлы не найдены",
        "226 Nothing to send",
        lambda session: session.send(b"", "550 No files found"),
        lambda session: session.send(b"", '226 Successfully transferred "/truncated"'),
        lambda session: session.send(b"", "226 Listed /truncated"),
    ],
)
def test_an_empty_directory_is_no_error(reply):
    assert walk(replying({"LIST": reply}), path=b"/truncated/") == ([], None, b"abc")


def test_an_unreadable_directory_is_still_one():
    with pytest.raises(FetchError, match="Permission denied"):
        walk(replying({"LIST": "550 Permission denied"}))


def test_no_file_is_read_in_text_mode():
    with pytest.raises(FetchError, match="451"):
        walk(replying({"TYPE": "451 try later"}))


def test_a_dialect_that_nobody_knows_is_listed_by_name():
    vms = b"Directory DISK:[PUB]\r\nA;1  2/4  5-MAR-2021 14:02\r\nTotal of 1 file\r\n"
    script = replying({"NLST": lambda session: session.send(b"/pub/a\r\n")})
    assert walk(script, vms) == ([b"a"], None, b"abc")


def test_the_second_address_is_used_if_the_first_refuses():
    assert walk(replying({}), addresses=("127.0.0.2", "127.0.0.1"))[2] == b"abc"


def test_the_control_connection_is_kept_alive():
    async def options(server):
        account = Account("ftp", *server.server_address, "me", "secret")
        with closing(FtpClient(account, Watchdog(10))) as client:
            await client.open(Route(account.host, Tls()), has_worked=False)
            sock = client._connection._control.transport.get_extra_info("socket")
            return sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE), sock.getsockopt(
                socket.IPPROTO_TCP, socket.TCP_KEEPIDLE
            )

    with Scripted({}) as server:
        assert asyncio.run(options(server)) == (1, 30)
