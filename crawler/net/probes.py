"""Small tests of this machine's own network. None sends a request to a site."""

import asyncio
import socket
from contextlib import suppress

from crawler.net import names

_SECONDS = 5
# Reserved for documentation (RFC 5737 and 3849), so only a default route leads there.
_NOWHERE = {socket.AF_INET: "192.0.2.1", socket.AF_INET6: "2001:db8::1"}


async def connects(address: str, port: int) -> bool:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.socket(family) as probe:
        probe.setblocking(False)
        async with asyncio.timeout(_SECONDS):
            await asyncio.get_running_loop().sock_connect(probe, (address, port))
        return True
    return False


async def resolves(name: str) -> bool:
    with suppress(OSError):
        return bool(await names.look_up_anew(name))
    return False


async def has_a_name_server() -> bool:
    """Whether a name server answers.

    One that works says at once that this name does not exist (RFC 6761).
    """
    try:
        await names.look_up_anew("crawler.invalid.")
    except OSError as error:
        return error.errno != socket.EAI_AGAIN
    return True


def has_a_route() -> bool:
    """Whether this machine has a route to the outside.

    Connecting a UDP socket looks a route up, and sends nothing.
    """
    for family, address in _NOWHERE.items():
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((address, 9))
            return True
    return False
