"""HTTP's ways to log in: Basic (RFC 7617), Digest (RFC 7616) and NTLM (RFC 4559, [MS-NTHT])."""

import hashlib
import itertools
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable
from urllib.parse import quote

_SCHEME = re.compile(r'"(?:\\.|[^"\\])*"|(?:^|,)\s*(basic|digest|ntlm|negotiate)(?=[\s,]|$)', re.I)
_PARAMETER = re.compile(r'([\w-]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|([^\s,]*))')
# Negotiate may turn out to mean Kerberos alone, which we do not speak.
_BY_STRENGTH = ("ntlm", "digest", "negotiate", "basic")
_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


def challenges(headers: Iterable[bytes]) -> dict[str, str]:
    """Returns what follows each known scheme in `WWW-Authenticate`. The server's first counts."""
    text = b", ".join(headers).decode("latin-1")
    starts = [found for found in _SCHEME.finditer(text) if found[1]]
    ends = [found.start() for found in starts[1:]] + [len(text)]
    pairs = [
        (s[1].lower(), text[s.end() : end].strip()) for s, end in zip(starts, ends, strict=False)
    ]
    return dict(reversed(pairs))


def strongest(offered: Collection[str]) -> str | None:
    return next((scheme for scheme in _BY_STRENGTH if scheme in offered), None)


class Digest:
    """Answers one challenge, for any number of requests."""

    def __init__(self, challenge: str) -> None:
        found = reversed(_PARAMETER.findall(challenge))
        self._given = {
            n.lower(): re.sub(r"\\(.)", r"\1", quoted) or bare for n, quoted, bare in found
        }
        self._realm = self._given.get("realm", "")
        self._nonce = self._given.get("nonce", "")
        self._counts = itertools.count(1)

    def answer(self, user: str, password: str, method: str, target: str) -> bytes:
        given = self._given
        algorithm = self._given.get("algorithm", "MD5")
        name = _HASHES.get(algorithm.upper().removesuffix("-SESS"), "md5")

        def digest(*parts: str) -> str:
            return hashlib.new(name, ":".join(parts).encode("latin-1")).hexdigest()

        user, password = (text.encode().decode("latin-1") for text in (user, password))
        count = f"{next(self._counts):08x}"
        own_nonce = secrets.token_hex(8)
        secret = digest(user, self._realm, password)
        if algorithm.upper().endswith("-SESS"):
            secret = digest(secret, self._nonce, own_nonce)
        counted = (count, own_nonce, "auth") if "qop" in given else ()
        quoted = {
            **{name: given[name] for name in ("realm", "nonce", "opaque") if name in given},
            "username": user,
            "uri": target,
            "response": digest(secret, self._nonce, *counted, digest(method, target)),
        }
        fields = ['{}="{}"'.format(n, re.sub(r'["\\]', r"\\\g<0>", v)) for n, v in quoted.items()]
        if "algorithm" in given:
            fields.append(f"algorithm={quote(algorithm)}")
        if counted:
            fields.append(f'qop=auth, nc={count}, cnonce="{own_nonce}"')
        return f"Digest {', '.join(fields)}".encode("latin-1")


class Ntlm:
    """Logs one connection in, with two requests. It uses no ticket or login of this machine's."""

    def __init__(self, scheme: str, user: str, password: str, host: str) -> None:
        import spnego

        self._scheme = "NTLM" if scheme == "ntlm" else "Negotiate"
        own_code = spnego.NegotiateOptions.use_ntlm
        self._context = spnego.client(
            user, password, host, "http", protocol="ntlm", options=own_code
        )

    def answer(self, challenge: str = "") -> str | None:
        """Returns None if the challenge is not one of NTLM's."""
        from spnego.exceptions import SpnegoError

        try:
            token = self._context.step(b64decode(challenge.partition(",")[0]) or None)
        except (SpnegoError, ValueError):
            return None
        return f"{self._scheme} {b64encode(token or b'').decode()}"
