"""Real servers of trees beside FTP's. Each serves a folder, and gives a `Served`."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

from tests.support import ftp
from tests.support.processes import Process, free_port, needs_root, program

USER, PASSWORD = "daemon", "pass word 7"


class Served(NamedTuple):
    url: str  # Of the folder, without a closing slash.
    options: dict  # Of a seed.
    settings: dict


def _work(root, name):
    (work := root.parent / f"{root.name}-{name}").mkdir(exist_ok=True)
    return work


def new_key(path):
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


@contextmanager
def openssh(root):
    needs_root("since sshd changes its user")
    work, port = _work(root, "sshd"), free_port()
    os.makedirs("/run/sshd", exist_ok=True)  # noqa: PTH103
    new_key(work / "user")
    (work / "known_hosts").write_text(f"[127.0.0.1]:{port} {new_key(work / 'host')}")
    (work / "conf").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {work}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {work}/user.pub\nUsePAM no\nSubsystem sftp internal-sftp\n"
    )
    with Process([program("sshd"), "-D", "-e", "-f", work / "conf"], work / "log", port):
        yield Served(
            f"sftp://127.0.0.1:{port}{quote(str(root))}",
            {"user": USER, "ssh_key": (work / "user").read_text()},
            {"SSH_KNOWN_HOSTS": str(work / "known_hosts")},
        )


def samba_globals(work, port):
    """Returns the start of an smb.conf that keeps Samba on loopback, and its state in `work`."""
    folders = "lock directory", "state directory", "cache directory", "pid directory", "private dir"
    return (
        f"[global]\nsmb ports = {port}\ninterfaces = 127.0.0.1\nbind interfaces only = yes\n"
        "workgroup = OFFICE\ndisable netbios = yes\nload printers = no\n"
        f"ncalrpc dir = {work}/rpc\nlog file = {work}/log.smbd\n"
        + "".join(f"{name} = {work}\n" for name in folders)
    )


@contextmanager
def samba(root, guests=True, settings="", maps_to_guest=None):
    """`settings` go on from those of the share."""
    needs_root("since smbd changes its user")
    work, port = _work(root, "samba"), free_port()
    (work / "conf").write_text(
        samba_globals(work, port)
        + "mangled names = no\n"
        + f"map to guest = {'bad user' if guests or maps_to_guest else 'never'}\n"
        + f"[share]\npath = {root}\nguest ok = {'yes' if guests else 'no'}\n{settings}"
    )
    if not guests:
        command = [program("smbpasswd"), "-c", work / "conf", "-s", "-a", USER]
        subprocess.run(
            command, input=f"{PASSWORD}\n" * 2, text=True, check=True, capture_output=True
        )
    command = [program("smbd"), "--foreground", "--no-process-group", "-s", work / "conf"]
    with Process(command, work / "log", port):
        login = {} if guests else {"user": f"OFFICE\\{USER}", "password": PASSWORD}
        yield Served(f"smb://127.0.0.1:{port}/share", login, {})


@contextmanager
def nginx(root, dav=False):
    work, port = _work(root, "nginx"), free_port()
    (work / "users").write_text(f"{USER}:{{PLAIN}}{PASSWORD}\n")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    module = "load_module /usr/lib/nginx/modules/ngx_http_dav_ext_module.so;" * dav
    how = f"dav_ext_methods PROPFIND; auth_basic x; auth_basic_user_file {work}/users;"
    (work / "conf").write_text(f"""
        {module} daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{
            access_log off; keepalive_requests 100000; sendfile on;
            {" ".join(f"{name}_temp_path {work};" for name in temporary)}
            server {{ listen 127.0.0.1:{port}; root {root}; {how if dav else "autoindex on;"} }}
        }}""")
    with Process([program("nginx"), "-p", work, "-c", "conf"], work / "log", port):
        options = {"user": USER, "password": PASSWORD} if dav else {"tree": True}
        yield Served(f"{'dav' if dav else 'http'}://127.0.0.1:{port}", options, {})


@contextmanager
def apache(root, style="FancyIndexing HTMLTable", modules=(), settings="", dav=False):
    work, port = _work(root, "apache"), free_port()
    modules = ("mpm_prefork", "authz_core", "autoindex", "dir", "mime", *modules)
    if dav:
        modules += ("dav", "dav_fs")
        settings += "\n<Location />\nDav On\n</Location>"
    (work / "conf").write_text(
        "".join(f"LoadModule {m}_module /usr/lib/apache2/modules/mod_{m}.so\n" for m in modules)
        + f"ServerName localhost\nListen 127.0.0.1:{port}\nPidFile pid\nErrorLog error.log\n"
        f"User nobody\nGroup nogroup\nDocumentRoot {root}\nTypesConfig /dev/null\n"
        f"Options Indexes FollowSymLinks\nIndexOptions {style}\n{settings}\n"
    )
    with Process(
        [program("apache2"), "-d", work, "-f", "conf", "-DFOREGROUND"], work / "log", port
    ):
        yield Served(
            f"{'dav' if dav else 'http'}://127.0.0.1:{port}", {} if dav else {"tree": True}, {}
        )


@contextmanager
def index_server(name, root):
    work, port = _work(root, name), free_port()
    address = f"127.0.0.1:{port}"
    (work / "conf").write_text(
        f'server.document-root = "{root}"\nserver.bind = "127.0.0.1"\nserver.port = {port}\n'
        'dir-listing.activate = "enable"\ndir-listing.hide-dotfiles = "disable"\n'
        'server.username = "nobody"\nmimetype.assign = (".bin" => "application/x-test")\n'
    )
    command = {
        "http.server": ["-m", "http.server", "-b", "127.0.0.1", "-d", root, port],
        "caddy": ["file-server", "--browse", "--root", root, "--listen", address],
        "lighttpd": ["-D", "-f", work / "conf"],
        "rclone": ["serve", "http", root, "--addr", address, "--config", work / "none"],
    }[name]
    command = [sys.executable if name == "http.server" else program(name), *command]
    with Process(command, work / "log", port, env=os.environ | {"HOME": str(work)}):
        yield Served(f"http://{address}", {"tree": True}, {})


@contextmanager
def wsgidav(root):
    work, port = _work(root, "wsgidav"), free_port()
    command = [sys.executable, "-m", "wsgidav.server.server_cli", "--no-config", "--root", root]
    with Process([*command, "--port", port, "--auth", "anonymous"], work / "log", port):
        yield Served(f"dav://127.0.0.1:{port}", {}, {})


@contextmanager
def _ftp(name, root):
    with ftp.ftp_server(name, root) as url:
        yield Served(url, {}, {})


@contextmanager
def folder(root):
    yield Served(root.as_uri(), {}, {"FILE_ROOTS": str(root)})


SERVERS = {
    "folder": folder,
    **{name: partial(_ftp, name) for name in ftp.SERVERS},
    "openssh": openssh,
    "samba": samba,
    "nginx": nginx,
    "nginx-dav": partial(nginx, dav=True),
    "apache": apache,
    "apache-pre": partial(apache, style="FancyIndexing"),
    "apache-dav": partial(apache, dav=True),
    "wsgidav": wsgidav,
    **{name: partial(index_server, name) for name in ("http.server", "caddy", "lighttpd")},
}
