"""An office: people with accounts of their own on real servers, and their readers' page.

Each server runs in a mount namespace with its own /etc/passwd, so this machine gets no new user.
"""

import http.client
import json
import os
import re
import subprocess
from contextlib import contextmanager
from hashlib import md5
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

import smbclient
from smbprotocol.file_info import InfoType
from smbprotocol.open import SMB2SetInfoRequest
from smbprotocol.security_descriptor import (
    AccessAllowedAce,
    AccessDeniedAce,
    AclPacket,
    SDControl,
    SIDPacket,
    SMB2CreateSDBuffer,
)

from tests.support import trees
from tests.support.processes import Process, free_port, needs_root, program, wait_for
from tests.support.trees import samba_globals

PEOPLE = ("crawl", "ann", "bob", "eve")
# The crawl's account is in every group.
GROUPS = {"hr": ("ann",), "finance": ("bob", "eve"), "staff": ("ann", "bob", "eve")}
_FIRST_ID = 61000
# From [MS-DTYP]: two access masks, and DACL_SECURITY_INFORMATION.
_READ, _WRITE_THE_LIST, _THE_LIST = 0x120089, 0x40000, 4


def password_of(user):
    return f"{user} пароль 7"


class Office:
    def __init__(self, root, people=PEOPLE):
        needs_root("for accounts of its own")
        self.root, self.people = root, people
        self.ids = {name: _FIRST_ID + n for n, name in enumerate((*people, *GROUPS))}
        self.work = root.parent / "office"
        self.work.mkdir()
        self.passwords = {user: password_of(user) for user in people}
        known = Path("/etc/passwd").read_text()
        lines = (f"{u}:x:{self.ids[u]}:65534::{root}/{u}:/bin/sh\n" for u in people)
        (self.work / "passwd").write_text(known + "".join(lines))
        self.set_groups(GROUPS)
        self.write_passwords()

    def set_groups(self, groups):
        lines = (f"{g}:x:{self.ids[g]}:crawl,{','.join(users)}\n" for g, users in groups.items())
        (self.work / "group").write_text("root:x:0:\nnogroup:x:65534:\n" + "".join(lines))

    def write_passwords(self):
        texts = "".join(f"{text}\n" for text in self.passwords.values())
        hashes = self._run(["openssl", "passwd", "-1", "-stdin"], texts, False).split()
        pairs = list(zip(self.people, hashes, strict=True))
        (self.work / "shadow").write_text("".join(f"{u}:{h}:19000:0:99999::::\n" for u, h in pairs))
        (self.work / "basic").write_text("".join(f"{u}:{h}\n" for u, h in pairs))
        own = self.passwords.items()
        digests = (f"{u}:x:{md5(f'{u}:x:{text}'.encode()).hexdigest()}\n" for u, text in own)
        (self.work / "digest").write_text("".join(digests))
        (self.work / "ntlm").write_text("".join(f"OFFICE:{u}:{text}\n" for u, text in own))

    def give(self, path, group, mode=0o750):
        """Leaves a file or a folder to one group."""
        os.chown(self.root / path, 0, self.ids[group])
        (self.root / path).chmod(mode)

    def seed(self, url, **options):
        login = {"user": "crawl", "password": password_of("crawl")}
        return json.dumps({"url": url, **login, **options})

    def inside(self, command):
        mounts = (f"mount --bind {self.work}/{n} /etc/{n}" for n in ("passwd", "group", "shadow"))
        return ["unshare", "-m", "sh", "-c", f'{" && ".join(mounts)} && exec "$@"', "sh", *command]

    def _run(self, command, text="", is_inside=True, check=True):
        command = list(map(str, self.inside(command) if is_inside else command))
        done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def samba(self, settings=""):
        """With Windows's access lists."""
        work, self.smb_port = self.work, free_port()
        (work / "smb").write_text(
            samba_globals(work, self.smb_port)
            + "netbios name = NAS\n"
            + f"[share]\npath = {self.root}\nvfs objects = acl_tdb\nread only = no\n"
            f"admin users = crawl\n{settings}"
        )
        for user in self.people:
            self.set_samba_password(user, self.passwords[user])
        command = [program("smbd"), "--foreground", "--no-process-group", "-s", work / "smb"]
        with Process(self.inside(command), work / "smbd.log", self.smb_port) as self.smbd:
            yield f"smb://127.0.0.1:{self.smb_port}"

    def set_samba_password(self, user, password):
        command = [program("smbpasswd"), "-c", self.work / "smb", "-s", "-a", user]
        self._run(command, f"{password}\n" * 2)

    def lock_accounts_at(self, tries):
        policy = "-P", "bad lockout attempt", "-C", tries
        self._run([program("pdbedit"), "-s", self.work / "smb", *policy])

    def wrong_passwords_of(self, user):
        said = self._run([program("pdbedit"), "-s", self.work / "smb", "-v", user])
        return int(re.search(r"Bad password count *: (\d+)", said)[1])

    def deny(self, user, path):
        """Gives a file a list that lets everyone read it, but for a deny entry for one user."""
        entries = []
        for entry, sid in (
            (AccessDeniedAce(), f"S-1-22-1-{self.ids[user]}"),
            (AccessAllowedAce(), "S-1-1-0"),
        ):
            entry["mask"], entry["sid"] = _READ, SIDPacket()
            entry["sid"].get_value().from_string(sid)
            entries.append(entry)
        (acl := AclPacket())["aces"] = entries
        descriptor = SMB2CreateSDBuffer()
        descriptor["control"].set_flag(SDControl.SELF_RELATIVE)
        descriptor.set_dacl(acl)
        request = SMB2SetInfoRequest()
        request["info_type"] = InfoType.SMB2_0_INFO_SECURITY
        request["additional_information"] = _THE_LIST
        request["buffer"] = descriptor
        login = {"username": "crawl", "password": self.passwords["crawl"], "port": self.smb_port}
        with smbclient.open_file(
            f"//127.0.0.1/share/{path}",
            "rb",
            0,
            desired_access=_WRITE_THE_LIST,
            connection_cache={},
            **login,
        ) as file:
            request["file_id"] = file.fd.file_id
            tree, connection = file.fd.tree_connect, file.fd.connection
            connection.receive(
                connection.send(request, tree.session.session_id, tree.tree_connect_id)
            )
        connection.disconnect()

    def read_by_smbclient(self, user, paths):
        """Returns those of the paths that Samba's own client can download as that user."""
        (folder := self.work / f"got-{os.urandom(4).hex()}").mkdir()
        gets = ";".join(f'get "{path}" {folder}/{n}' for n, path in enumerate(paths))
        login = "-p", self.smb_port, "-U", f"{user}%{self.passwords[user]}"
        self._run([program("smbclient"), "//127.0.0.1/share", *login, "-c", gets], check=False)
        return {path for n, path in enumerate(paths) if (folder / str(n)).exists()}

    @contextmanager
    def openssh(self):
        work, port = self.work, free_port()
        os.makedirs("/run/sshd", exist_ok=True)  # noqa: PTH103
        self.known_hosts = work / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:{port} {trees.new_key(work / 'host')}")
        (work / "sshd").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {work}/host\nPidFile none\nUsePAM no\n"
            "Subsystem sftp internal-sftp\n"
        )
        command = [program("sshd"), "-D", "-e", "-f", work / "sshd"]
        with Process(self.inside(command), work / "sshd.log", port) as self.sshd:
            yield f"sftp://127.0.0.1:{port}{quote(str(self.root))}"

    @contextmanager
    def proftpd(self, top=None):
        """With `~` as its top, each user has a tree of their own."""
        work, port = self.work, free_port()
        (work / "proftpd").write_text(
            f"DefaultAddress 127.0.0.1\nSocketBindTight on\nPort {port}\nUseIPv6 off\n"
            f"UseReverseDNS off\nWtmpLog off\nDelayTable none\nPidFile {work}/ftp.pid\n"
            f"ScoreboardFile {work}/scoreboard\nUser nobody\nGroup nogroup\nUseFtpUsers off\n"
            f"AuthOrder mod_auth_unix.c\nRequireValidShell off\nDefaultRoot {top or self.root}\n"
        )
        command = [program("proftpd"), "--nodaemon", "--config", work / "proftpd"]
        with Process(self.inside(command), work / "proftpd.log", port):
            yield f"ftp://127.0.0.1:{port}"

    @contextmanager
    def apache(self, scheme, dav=False):
        """The folders `hr` and `finance` are for their groups. Apache refuses others with 401."""
        work = self.work
        login, modules = {
            "basic": (f"AuthType Basic\nAuthUserFile {work}/basic", ("auth_basic", "authn_file")),
            "digest": (
                f"AuthType Digest\nAuthUserFile {work}/digest",
                ("auth_digest", "authn_file"),
            ),
            "ntlm": (
                "AuthType GSSAPI\nGssapiAllowedMech ntlmssp\nGssapiConnectionBound On",
                ("auth_gssapi",),
            ),
        }[scheme]
        domain = "OFFICE\\\\" if scheme == "ntlm" else ""
        settings = f"<Location />\n{login}\nAuthName x\nRequire valid-user\n</Location>\n"
        for group in ("hr", "finance"):
            users = " ".join(f'"{domain}{user}"' for user in ("crawl", *GROUPS[group]))
            settings += f"<Location /{group}/>\nRequire user {users}\n</Location>\n"
        settings += "AddType text/html .html\nIndexOptions +ShowForbidden\n"
        (alias := self.root.parent / f"{scheme}-{dav}").symlink_to(self.root)
        self.apache_log = alias.parent / f"{alias.name}-apache/error.log"
        modules = "authn_core", "authz_user", *modules
        os.environ["NTLM_USER_FILE"] = str(work / "ntlm")
        try:
            server = trees.apache(alias, modules=modules, settings=settings, dav=dav)
            with server as served:
                del os.environ["NTLM_USER_FILE"]
                yield served.url
        finally:
            os.environ.pop("NTLM_USER_FILE", None)


def start_page(crawl, *args):
    crawl.ui = crawl.start("ui", "--port", 0, *args)
    return wait_for(lambda: re.search(r"Open (https?://[\d.:]+)", crawl.ui.log))[1]


class Reader:
    """One browser, with its cookie."""

    def __init__(self, page, **headers):
        self._server, self.headers, self.cookie = urlsplit(page).netloc, headers, ""

    def send(self, path, body=None, **headers):
        """Returns the status and the bytes."""
        given = {"Content-Type": "application/json", "Cookie": self.cookie}
        given |= {"Accept": "application/json, text/event-stream"}
        given |= {name.replace("_", "-"): v for name, v in (self.headers | headers).items()}
        connection = http.client.HTTPConnection(self._server)
        try:
            data = None if body is None else json.dumps(body)
            connection.request("POST" if data else "GET", path, data, given)
            response = connection.getresponse()
            self.set_cookie = response.headers["Set-Cookie"]
            self.cookie = (self.set_cookie or self.cookie).partition(";")[0]
            return response.status, response.read()
        finally:
            connection.close()

    def get(self, name, **query):
        status, body = self.send(f"/api/v1/{name}?{urlencode(query)}")
        assert status == 200, body
        return json.loads(body)

    def try_password(self, user, password, server=None, **headers):
        given = {"user": user, "password": password, "server": server}
        return self.send("/api/v1/sign-in", given, **headers)[0]

    def sign_in(self, user, server=None):
        given = {"user": user, "password": password_of(user.rpartition("\\")[2]), "server": server}
        status, body = self.send("/api/v1/sign-in", given)
        assert status == 200, body
        return self

    def hits(self, words, **more):
        """Returns the URLs of all pages of hits, with their copies."""
        found, offset = set(), 0
        while offset < (answer := self.get("search", q=words, offset=offset, **more))["total"]:
            found |= {url for hit in answer["hits"] for url in (hit["url"], *hit["copies"])}
            offset += answer["per_page"]
        return found

    def tool(self, name, **arguments):
        """Returns the text that an MCP tool gives."""
        call = {"name": name, "arguments": arguments}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        return json.loads(self.send("/mcp", body)[1])["result"]["content"][0]["text"]

    def wait_for_index(self):
        wait_for(lambda: not self.get("search", q="a")["indexing"])
        return self
