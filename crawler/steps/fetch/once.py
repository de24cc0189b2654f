"""What one worker finds out for all."""

from typing import NamedTuple

from crawler.errors import Postponed
from crawler.frontier.shared import SharedState
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.leasing.slot import Slot

_WAIT_FOR_PEER_SECONDS = 0.1


class SharedValue(NamedTuple):
    """What another visit has published."""

    value: bytes
    seconds_left: float


async def read_or_take_turn(client: FrontierClient, slot: Slot, key: str) -> SharedValue | None:
    """None means that the caller has the turn: it must find the value out, and end the turn."""
    state, *known = await client.ask(SharedState(client.frontier).ask(key, slot.lease.id))
    if state == b"busy":
        slot.pause = _WAIT_FOR_PEER_SECONDS
        raise Postponed("another worker is finding out")
    return SharedValue(known[0], known[1] / 1000) if known else None
