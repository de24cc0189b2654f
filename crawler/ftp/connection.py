"""One logged-in control connection. Text is Latin-1 here, so that it stands for raw bytes."""

import ftplib
import re
import select
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from crawler.errors import FetchError, TooManyConnections, Transient

_CROWDED = re.compile(r"too many|maximum|limit|connections|sessions?\b|more than|try again", re.I)
_WRONG_LOGIN = re.compile(r"incorrect|invalid|authentication failed|attempts", re.I)
_FORBIDDEN = re.compile(r"permission|denied|in use|being used", re.I)
_CHUNK_BYTES = 256 * 1024


class Refused(FetchError):
    """The server said no, for good. The connection is still in step."""

    def __init__(self, reply: object) -> None:
        status = 403 if _FORBIDDEN.search(str(reply)) else 404
        super().__init__(f"FTP {reply}", status if str(reply).startswith("550") else 503)


class LoginRefused(FetchError):
    """The user or password is wrong."""


@dataclass(frozen=True)
class Account:
    """Connections are pooled by this."""

    host: str
    port: int
    user: str
    password: str = field(repr=False)
    tls: Literal["off", "explicit", "implicit"] = "off"
    passive: bool = True
    utf8: bool = True


class Connection(ftplib.FTP_TLS):
    def __init__(self, account: Account, context: ssl.SSLContext, timeout: float) -> None:
        super().__init__(context=context, timeout=timeout, encoding="latin-1")
        self.account = account
        self.has_mlsd = False
        self._data: socket.socket | None = None

    def open(self, address: str, has_worked: bool) -> None:
        """If the account `has_worked`, a 530 in any language is taken for a connection limit."""
        account = self.account
        # `host` is what the certificate must name; `address` is what the caller has checked.
        self.host = account.host
        self.sock = socket.create_connection((address, account.port), self.timeout)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.af = self.sock.family
        if account.tls == "implicit":
            self.sock = self.context.wrap_socket(self.sock, server_hostname=self.host)
        self.file = self.sock.makefile("r", encoding=self.encoding)
        try:
            self.getresp()
            if account.tls == "explicit":
                self.auth()
            user, password = (
                t.encode().decode("latin-1") for t in (account.user, account.password)
            )
            self.login(user, password, secure=False)
        except (ftplib.error_perm, ftplib.error_temp) as reply:
            text = str(reply).replace(account.password or "\0", "***")
            is_limit = (has_worked or _CROWDED.search(text)) and not _WRONG_LOGIN.search(text)
            if text.startswith("421") or (text.startswith("530") and is_limit):
                raise TooManyConnections(f"FTP {text}") from None
            if text.startswith("4"):
                raise Transient(f"FTP {text}") from None
            raise LoginRefused(f"FTP login refused: {text}", 401) from None
        if account.tls != "off":
            self.prot_p()
        self.set_pasv(account.passive)
        features = (self.ask("FEAT") or "").upper()
        self.has_mlsd = "MLST" in features
        if self.has_mlsd and "UNIQUE;" in features:
            self.ask("OPTS MLST type;size;modify;unique;")
        if account.utf8 and "UTF8" in features:
            self.ask("OPTS UTF8 ON")
        self.voidcmd("TYPE I")

    def is_stale(self) -> bool:
        """Whether the server has spoken or hung up while the connection was idle."""
        if self.sock is None:
            return False
        poller = select.poll()
        poller.register(self.sock, select.POLLIN)
        return bool(poller.poll(0))

    def ask(self, command: str) -> str | None:
        """The reply without its code, or None if the server refuses."""
        try:
            return self.sendcmd(command)[4:]
        except ftplib.error_perm:
            return None

    def transfer(self, command: str, write: Callable[[bytes], object], offset: int = 0) -> str:
        """Pass what `command` sends to `write`. Returns the reply that confirms the end."""
        try:
            # FTP_TLS would not reuse the TLS session, which vsftpd requires.
            self._data, _ = ftplib.FTP.ntransfercmd(self, command, offset or None)
        except ftplib.error_perm as reply:
            raise Refused(reply) from None
        try:
            if isinstance(self.sock, ssl.SSLSocket):
                self._data = self.context.wrap_socket(
                    self._data, server_hostname=self.host, session=self.sock.session
                )
            while chunk := self._data.recv(_CHUNK_BYTES):
                write(chunk)
            if isinstance(self._data, ssl.SSLSocket):
                with suppress(OSError):  # Some servers wait for this goodbye, others hang up.
                    self._data.unwrap()
        finally:
            self._data.close()
        return self.voidresp()

    def cancel(self) -> None:
        """Make the thread that is using this connection fail at once."""
        for open_socket in (self._data, self.sock):
            with suppress(OSError):
                if open_socket:
                    socket.socket.shutdown(open_socket, socket.SHUT_RDWR)
