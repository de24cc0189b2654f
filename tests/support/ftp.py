"""Four real FTP servers that serve a folder, and a scripted one for what they will not do."""

import socket
import socketserver
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.processes import Process, free_port, needs_root, program

SERVERS = ("vsftpd", "proftpd", "pure-ftpd", "pyftpdlib")


def write_tree(root, files):
    for name, data in files.items():
        path = root / (name.decode(errors="surrogateescape") if isinstance(name, bytes) else name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return root


@contextmanager
def ftp_server(name, root, *options):
    """Its URL. It allows anonymous users, all but Pure-FTPd, whose URL holds an account."""
    port, work = free_port(), root.parent / f"{root.name}-{name}"
    (work / "empty").mkdir(parents=True, exist_ok=True)
    if name != "pyftpdlib":
        needs_root(f"since {name} uses chroot")
    command = _COMMANDS[name](root, port, work, options)
    with Process(command, work / "log", port):
        yield f"ftp://{'reader:secret@' * (name == 'pure-ftpd')}127.0.0.1:{port}"


def _vsftpd(root, port, work, options):
    settings = f"""listen=YES listen_address=127.0.0.1 listen_port={port} background=NO
        anonymous_enable=YES anon_root={root} secure_chroot_dir={work}/empty ftp_username=daemon
        seccomp_sandbox=NO isolate=NO isolate_network=NO"""
    (work / "conf").write_text("\n".join([*settings.split(), *options]) + "\n")
    return [program("vsftpd"), work / "conf"]


def _proftpd(root, port, work, options):
    (work / "conf").write_text(f"""
        ServerType standalone
        DefaultAddress 127.0.0.1
        SocketBindTight on
        Port {port}
        UseIPv6 off
        UseReverseDNS off
        WtmpLog off
        DelayTable none
        PidFile {work}/pid
        ScoreboardFile {work}/scoreboard
        User nobody
        Group nogroup
        <Anonymous {root}>
          User nobody
          Group nogroup
          UserAlias anonymous nobody
          RequireValidShell off
          UseFtpUsers off
        </Anonymous>
        """)
    return [program("proftpd"), "--nodaemon", "--config", work / "conf"]


def _pure_ftpd(root, port, work, options):
    (work / "auth").write_text(
        f'#!/bin/sh\nprintf "auth_ok:1\\nuid:65534\\ngid:65534\\ndir:{root}\\nend\\n"\n'
    )
    (work / "auth").chmod(0o755)
    authd = f"{program('pure-authd')} -s {work}/socket -r {work}/auth -p {work}/authd.pid"
    ftpd = f"{program('pure-ftpd')} -S 127.0.0.1,{port} -l extauth:{work}/socket -g {work}/pid"
    ready = f"until [ -S {work}/socket ]; do sleep 0.05; done"
    return ["sh", "-c", f"{authd} & {ready}; exec {ftpd} -A -D -E -H -z {' '.join(options)}"]


def _pyftpdlib(root, port, work, options):
    return [sys.executable, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", port, "-d", root, *options]


_COMMANDS = dict(zip(SERVERS, (_vsftpd, _proftpd, _pure_ftpd, _pyftpdlib), strict=True))


class Scripted(socketserver.ThreadingTCPServer):
    """Serves `files` and a `listing` of the root. `script(session, verb, argument)` may answer
    a command itself, and then returns True.
    """

    daemon_threads = True

    def __init__(self, files, listing=None, script=lambda *command: False):
        super().__init__(("127.0.0.1", 0), _Session)
        self.files, self.script, self.commands = files, script, []
        lines = (f"-rw-r--r-- 1 0 0 {len(files[n])} Jan  2  2020 {n}\r\n" for n in files)
        self.listing = "".join(lines).encode() if listing is None else listing
        self.url = f"ftp://127.0.0.1:{self.server_address[1]}"
        self.sessions, self.clients = set(), set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def count(self, verb):
        return sum(command[0] == verb for command in self.commands)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.offset, self.directory = 0, "/"
        self.server.sessions.add(self)
        self.server.clients.add(self.client_address[0])
        with suppress(OSError), ExitStack() as self.listeners:
            if not self.server.script(self, "HELLO", ""):
                self.say("220 ready")
            for line in self.rfile:
                verb, _, argument = (
                    line.decode(errors="surrogateescape").rstrip("\r\n").partition(" ")
                )
                self.server.commands.append((verb, argument))
                if not self.server.script(self, verb, argument):
                    self.answer(verb, argument)
        self.server.sessions.discard(self)

    def listen(self):
        """On a new port each time, so that no connection is left over from a refused command."""
        self.listeners.close()
        self.passive = self.listeners.enter_context(socket.create_server(("127.0.0.1", 0)))
        return self.passive.getsockname()[1]

    def say(self, reply):
        self.wfile.write(f"{reply}\r\n".encode())
        return True

    def send(self, data, closing="226 done", before_closing=lambda: None):
        self.say("150 here it comes")
        with self.passive.accept()[0] as connection:
            self.server.clients.add(connection.getpeername()[0])
            connection.sendall(data)
            before_closing()
        return self.say(closing) if closing else True

    def hang_up(self):
        self.connection.shutdown(socket.SHUT_RDWR)
        return True

    def answer(self, verb, argument):
        data = self.server.files.get(argument.lstrip("/"))
        if verb == "PASV":
            # An address of this machine where nothing listens: clients must not use it.
            port = self.listen()
            self.say(f"227 passive (127,9,9,9,{port // 256},{port % 256})")
        elif verb == "LIST":
            self.send(self.server.listing if self.directory == "/" else b"")
        elif verb == "REST":
            self.offset = int(argument)
            self.say("350 go on")
        elif verb == "CWD":
            self.directory = argument
            self.say("250 ok")
        elif verb in ("RETR", "SIZE", "MDTM") and data is None:
            self.say("550 no such file")
        elif verb == "RETR":
            offset, self.offset = self.offset, 0
            self.send(data[offset:])
        else:
            replies = {
                "USER": "331 password",
                "PASS": "230 in",
                "TYPE": "200 ok",
                "PWD": f'257 "{self.directory}"',
                "SIZE": f"213 {len(data or '')}",
                "MDTM": "213 20200102030405",
            }
            self.say(replies.get(verb, "502 not implemented"))


def stored_bytes(record):
    return Path(record["path"]).read_bytes()
